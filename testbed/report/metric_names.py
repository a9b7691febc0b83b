"""How the metrics of summary.json are named and scaled in a report."""

from typing import NamedTuple

from testbed.report import text


class Metric(NamedTuple):
    name: str
    unit: str = ""
    size: float = 1.0
    """Of the unit, in that of summary.json."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def show(self, value: float | None) -> str:
        if value is None:
            return text.MISSING
        if self.unit == "MB":
            return text.size(value)
        return f"{text.number(value / self.size)}{'' if self.unit == '%' else ' '}{self.unit}".strip()


HEADLINE = {
    "act": Metric("ACT", "s"),
    "makespan": Metric("Makespan", "s"),
    "time_to_start": Metric("Time to start", "s"),
    "bytes_pulled": Metric("Pulled", "MB", 1e6),
    "reuse": Metric("Layer reuse", "%", 0.01),
    "mean_completion": Metric("ACT with unfinished", "s"),
    "on_time": Metric("On time", "%", 0.01),
    "reward": Metric("Reward"),
    "utility": Metric("Utility"),
}
"""Shown wherever a run has them."""

_OTHERS = {
    "ams": Metric("AMS", "s"),
    "bytes_preloaded": Metric("Preloaded", "MB", 1e6),
    "plan_seconds": Metric("Planning, on this machine", "s"),
    "type_mean_completion": Metric("Mean of the types' ACT with unfinished", "s"),
    "total_time": Metric("Total time", "s"),
    "download_time": Metric("Download time", "s"),
    "modelled_energy": Metric("Modelled energy", "J"),
    "fixed_cost_share": Metric("Fixed costs, of the tasks' busy time", "%", 0.01),
    "read_seconds": Metric("Reading an object", "s"),
    "write_seconds": Metric("Writing a copy of an object", "s"),
    "oom": Metric("Out of memory"),
}


def metric(key: str) -> Metric:
    return HEADLINE.get(key) or _OTHERS.get(key) or Metric(key.replace("_", " ").capitalize())
