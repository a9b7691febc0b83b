"""Runs of a batch beside its lower bounds: how much is left to gain, at most."""

from collections.abc import Mapping, Sequence

import pandas as pd

from testbed.bounds import lower_bounds
from testbed.report import charts, text
from testbed.report.metric_names import metric
from testbed.report.page import Figure
from testbed.result import Result

_BOUND = "lower bound"


def bound_figures(results: Mapping[str, Result], order: Sequence[str] = ()) -> list[Figure]:
    """`results` are of one scenario and seed, by policy. There are no figures unless it is a plain batch."""
    # A run that drops tasks can end sooner than any that does them all.
    whole = {
        policy: run
        for policy, run in results.items()
        if run.summary["done"] and run.summary["done"] + run.summary["rejected"] == run.summary["tasks"]
    }
    # An eviction rule may preload layers or store images its own way, and the bound must hold for all.
    by_rule = {run.summary["eviction"]: run for run in whole.values()}.values()
    found = [lower_bounds(run.scenario, run.summary["bytes_preloaded"] > 0) for run in by_rule]
    if not found or None in found:
        return []
    figures = []
    for key in ("act", "makespan"):
        kind, least = metric(key), min(getattr(bounds, key) for bounds in found)
        values = {policy: run.summary[key] for policy, run in whole.items()}
        best = min(values, key=values.__getitem__)
        frame = pd.DataFrame([*values.items(), (_BOUND, least)], columns=["policy", kind.title])
        caption = (
            f"Under the ideal model no schedule of this batch gets below {kind.show(least)}"
            + (f"; {best} takes {text.number(values[best] / least)} times that" if least else "")
            + ". No schedule need reach the bound, so the gap overstates what is left to gain."
        )
        chart = charts.bars(frame, "policy", kind.title, order=order or list(values), width=300)
        figures.append(Figure(f"{key}-bound", f"{kind.name} and its lower bound", caption, chart))
    return figures
