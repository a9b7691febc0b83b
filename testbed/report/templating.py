"""HTML from the templates beside this module, with every value escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from testbed.report import text

_TEMPLATES = Environment(
    loader=PackageLoader("testbed.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": text.number, "size": text.size}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
