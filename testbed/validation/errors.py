"""The errors of predictions against measurement: per metric, per phase and per task.

An error is predicted less measured, so a negative one is a prediction that is too hopeful.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from testbed.phases import PHASES, Timing, timings
from testbed.result import Result, read_json
from testbed.validation.predictions import Predictions, predicted_timings, read_predictions

FORMAT = 1
DESCRIPTION, PREDICTIONS = "validation.json", "predictions.csv"
METRICS = ("act", "makespan", "ams", "time_to_start", "bytes_pulled")
PAPERS_METRICS = ("reward", "utility")
FOLDERS = {"ideal": "ideal", "calibrated": "simulated", "replayed": "replayed"}
"""Where each of our own models is stored."""


def measured_folder(repeat: int) -> str:
    return "measured" if repeat == 0 else f"measured-{repeat + 1}"


@dataclass(frozen=True)
class Case:
    """One policy on both clocks. Predictions are judged against the first measured run."""

    measured: Sequence[Result]
    models: Mapping[str, Result]
    """`ideal`, `calibrated` and, where the clocks led to other choices, `replayed`."""
    predictions: Predictions | None = None

    @cached_property
    def real(self) -> dict[str, Timing]:
        return timings(self.measured[0])

    @cached_property
    def predicted(self) -> dict[str, dict[str, Timing]]:
        """By model. Someone else's predictions come first, as `yours`."""
        ours = {model: timings(result) for model, result in self.models.items()}
        return ours if self.predictions is None else {"yours": self._yours} | ours

    @property
    def judged(self) -> str:
        """The model that the validation is about."""
        return "calibrated" if self.predictions is None else "yours"

    @cached_property
    def _yours(self) -> dict[str, Timing]:
        return predicted_timings(self.predictions or {}, self.measured[0])

    def metrics(self, model: str) -> Mapping[str, Any]:
        if model != "yours":
            return self.models[model].summary
        scenario, yours = self.measured[0].scenario, self._yours
        last_ends = dict.fromkeys((node.name for node in scenario.nodes), 0.0)
        for timing in yours.values():
            last_ends[timing.node] = max(last_ends[timing.node], timing.end)
        return {
            "act": _mean(
                [yours[task.name].end - task.arrival for task in scenario.tasks if task.name in yours]
            ),
            "makespan": max(last_ends.values()),
            "ams": fmean(last_ends.values()),
            "time_to_start": _mean([timing.began - timing.ready for timing in yours.values()]),
        }

    def noise(self, metric: str) -> float:
        """The widest gap between repeated real runs, against their mean. NaN with a single run."""
        values = [value for result in self.measured if (value := result.summary.get(metric)) is not None]
        return _ratio(max(values) - min(values), abs(fmean(values))) if len(values) > 1 else math.nan


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan if part else 0.0


def _explain(predicted: Timing, real: Timing) -> str:
    if predicted.node != real.node:
        return f"it ran on {real.node}, and was predicted on {predicted.node}"
    if predicted.bytes_pulled not in (None, real.bytes_pulled):
        sizes = real.bytes_pulled or 0, predicted.bytes_pulled or 0
        return f"the cache differed: it pulled {sizes[0] / 1e6:,.1f} MB, not {sizes[1] / 1e6:,.1f}"
    gaps = {phase: getattr(real, phase) - getattr(predicted, phase) for phase in ("ready", *PHASES)}
    phase = max(gaps, key=lambda phase: abs(gaps[phase]))
    if phase == "ready":
        return f"its parents ended {abs(gaps[phase]):.3g} s {'later' if gaps[phase] > 0 else 'sooner'}"
    inherited = ", from the tasks before it" * (phase == "wait")
    return f"its {phase} was {abs(gaps[phase]):.3g} s {'longer' if gaps[phase] > 0 else 'shorter'}{inherited}"


@dataclass(frozen=True)
class Validation:
    cases: Mapping[str, Case]
    """By policy."""
    cautions: Sequence[str] = ()
    """Doubts about the calibration."""

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """policy, model, metric, predicted, measured, error and noise. The last two are fractions."""
        rows = []
        for policy, case in self.cases.items():
            for model in case.predicted:
                predicted, real = case.metrics(model), case.measured[0].summary
                for metric in (*METRICS, *PAPERS_METRICS):
                    if predicted.get(metric) is not None and real.get(metric) is not None:
                        error = _ratio(predicted[metric] - real[metric], abs(real[metric]))
                        rows.append(
                            (
                                policy,
                                model,
                                metric,
                                predicted[metric],
                                real[metric],
                                error,
                                case.noise(metric),
                            )
                        )
        return pd.DataFrame(
            rows, columns=["policy", "model", "metric", "predicted", "measured", "error", "noise"]
        )

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """A row per model and task that was done on both clocks: its end and phases, in seconds."""
        parts = ("end", *PHASES)
        rows = [
            (
                *(policy, model, task, predicted.end - real.end, _explain(predicted, real)),
                *(getattr(side, part) for part in parts for side in (predicted, real)),
            )
            for policy, case in self.cases.items()
            for model, timed in case.predicted.items()
            for task, predicted in timed.items()
            if (real := case.real.get(task))
        ]
        sides = [f"{side}_{part}" for part in parts for side in ("predicted", "measured")]
        return pd.DataFrame(rows, columns=["policy", "model", "task", "error_seconds", "cause", *sides])

    @cached_property
    def phases(self) -> pd.DataFrame:
        """policy, model, phase, the mean predicted and measured seconds, and the error in both forms."""
        rows = []
        for (policy, model), tasks in self.tasks.groupby(["policy", "model"], sort=False):
            for phase in PHASES:
                predicted, real = tasks[f"predicted_{phase}"].mean(), tasks[f"measured_{phase}"].mean()
                rows.append(
                    (policy, model, phase, predicted, real, predicted - real, _ratio(predicted - real, real))
                )
        columns = ["policy", "model", "phase", "predicted", "measured", "error_seconds", "error"]
        return pd.DataFrame(rows, columns=columns)

    def error(self, policy: str, model: str, metric: str) -> float:
        table = self.metrics
        found = table.error[(table.policy == policy) & (table.model == model) & (table.metric == metric)]
        return float(found.iloc[0]) if len(found) else math.nan

    def misses(self, count: int = 5) -> pd.DataFrame:
        """Each policy's tasks whose predicted ends were furthest off, with the causes."""
        tasks = self.tasks
        judged = tasks[tasks.model == next(iter(self.cases.values())).judged]
        return judged.sort_values("error_seconds", key=abs, ascending=False).groupby("policy").head(count)

    def swaps(self, metric: str = "act") -> list[tuple[str, str, bool]]:
        """Pairs that the calibrated model ranks the wrong way round: (better, worse, within the noise)."""
        found = []
        ranked = [(case.measured[0].summary[metric], policy, case) for policy, case in self.cases.items()]
        for (a, better, first), (b, worse, second) in combinations(
            sorted(r for r in ranked if r[0] is not None), 2
        ):
            if a < b and first.metrics("calibrated")[metric] > second.metrics("calibrated")[metric]:
                found.append((better, worse, b / a - 1 <= first.noise(metric) + second.noise(metric)))
        return found

    @property
    def reasons(self) -> list[str]:
        """Why any of the real runs is suspect."""
        runs = [result for case in self.cases.values() for result in case.measured]
        return list(dict.fromkeys(reason for result in runs for reason in result.summary["reasons"]))

    @classmethod
    def load(cls, folder: str | Path) -> "Validation":
        stored, cases = read_json(Path(folder, DESCRIPTION), "a validation", FORMAT), {}
        for policy, entry in stored["policies"].items():
            home = Path(folder, entry["folder"])
            measured = [Result.load(home / measured_folder(repeat)) for repeat in range(entry["repeats"])]
            models = {
                model: Result.load(home / FOLDERS[model]) for model in entry["models"] if model in FOLDERS
            }
            yours = (
                read_predictions(home / PREDICTIONS, measured[0].scenario)
                if "yours" in entry["models"]
                else None
            )
            cases[policy] = Case(measured, models, yours)
        return cls(cases, stored["cautions"])
