"""The numbers of summary.json. Each module's `measure` gives its metrics, or none where they do not apply."""

import pkgutil
from importlib import import_module

from testbed.outcomes import Outcomes


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    for module in pkgutil.iter_modules(__path__):
        metrics |= import_module(f"{__name__}.{module.name}").measure(outcomes)
    return metrics
