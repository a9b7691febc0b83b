"""An Altair chart as SVG: for a file, and for a place inside a page."""

import re
from typing import Any
from xml.etree import ElementTree

import altair as alt
import vl_convert

from testbed.report import theme
from testbed.report.text import printable

_SVG = "http://www.w3.org/2000/svg"
ElementTree.register_namespace("", _SVG)


def _drawable(value: Any) -> Any:
    """The specification without control characters, on which vl-convert aborts the whole process."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {_drawable(key): _drawable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_drawable(entry) for entry in value]
    return value


def draw(chart: alt.TopLevelMixin) -> str:
    # Whatever theme and row limit the user's own session has set are not ours.
    with alt.data_transformers.enable("default", max_rows=None), alt.theme.enable("none"):
        spec = _drawable(chart.to_dict(validate=False))
    spec["config"] = theme.CONFIG | spec.get("config", {})
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def width(svg: str) -> float:
    found = re.search(r' width="([\d.]+)"', svg)
    return float(found[1]) if found else 0


def for_page(svg: str, prefix: str) -> str:
    """Makes the ids unique in the page, and turns each mark's description into a tooltip."""
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        attributes = element.attrib
        if "id" in attributes:
            attributes["id"] = f"{prefix}-{attributes['id']}"
        for name in ("clip-path", "fill", "stroke"):
            if name in attributes:
                attributes[name] = re.sub(r"^url\(#", f"url(#{prefix}-", attributes[name])
        if element.tag == f"{{{_SVG}}}path" and "aria-label" in attributes:
            ElementTree.SubElement(element, f"{{{_SVG}}}title").text = attributes.pop("aria-label")
            attributes.pop("aria-roledescription", None)
    return ElementTree.tostring(root, encoding="unicode")
