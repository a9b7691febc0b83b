"""The report of a validation."""

from pathlib import Path

from testbed.report import charts
from testbed.report.activity import Activity
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.run import clock_notice, verdict_notice
from testbed.report.timeline import timeline
from testbed.validation.errors import Validation
from testbed.validation.findings import findings, percent

_METRICS = {
    "act": "ACT (s)",
    "makespan": "makespan (s)",
    "ams": "AMS (s)",
    "time_to_start": "time to start (s)",
    "bytes_pulled": "bytes pulled",
}


def write_validation_report(validation: Validation, folder: Path) -> Path:
    policy, case = next(iter(validation.cases.items()))
    first, reasons = case.measured[0], validation.reasons
    parts: list[Part] = [*verdict_notice(first.summary | {"reasons": reasons}), clock_notice(first.summary)]
    if validation.cautions:
        parts.append(Notice("The calibration is suspect.", validation.cautions, "warning"))
    parts += [*_figures(validation), *_tables(validation)]
    until = max(result.outcomes.last_time for result in (first, case.models["calibrated"]))
    parts += [
        Section("Timelines", f"Under {policy}, on one time axis."),
        timeline(Activity(first), "timeline-measured", "Measured", until),
        timeline(Activity(case.models["calibrated"]), "timeline-predicted", "Calibrated model", until),
    ]
    subtitle = (
        f"Seed {first.scenario.seed}. The calibration was fitted on separate probes, never on these runs."
    )
    return write_page(
        folder, f"Validation of {first.scenario.name}", findings(validation), parts, subtitle=subtitle
    )


def _figures(validation: Validation) -> list[Part]:
    several, judged = len(validation.cases) > 1, next(iter(validation.cases.values())).judged
    tasks, phases = validation.tasks, validation.phases
    if tasks.empty:
        return []
    ends = tasks[tasks.model == judged].rename(
        columns={"predicted_end": "predicted end (s)", "measured_end": "measured end (s)"}
    )
    scatter = charts.predicted_against_measured(
        ends, "predicted end (s)", "measured end (s)", "policy" if several else None, "task"
    )
    shown = phases[phases.model == judged] if several else phases
    bars = charts.bars(
        shown.rename(columns={"error_seconds": "predicted less measured (s a task)"}),
        "phase",
        "predicted less measured (s a task)",
        series="policy" if several else "model",
    )
    return [
        Section("Predicted against measured"),
        Figure("ends", "When each task ended", "A point per task. The band is ± 5%.", scatter),
        Figure("phases", "Error by phase", "Means over tasks. Waits inherit the other phases' errors.", bars),
    ]


def _tables(validation: Validation) -> list[Part]:
    metrics, phases, misses = validation.metrics, validation.phases, validation.misses()
    shown = metrics.assign(
        metric=[_METRICS.get(metric, metric) for metric in metrics.metric],
        error=[percent(error) for error in metrics.error],
        noise=[percent(noise, "") for noise in metrics.noise],
    )
    by_phase = phases.assign(error=[percent(error) for error in phases.error]).rename(
        columns={"predicted": "predicted (s)", "measured": "measured (s)", "error_seconds": "error (s)"}
    )
    largest = misses[["policy", "task", "predicted_end", "measured_end", "error_seconds", "cause"]].set_axis(
        ["policy", "task", "predicted end (s)", "measured end (s)", "error (s)", "cause"], axis="columns"
    )
    return [
        Section("Errors"),
        Table("metrics", "By metric", shown, "Noise is the widest gap between repeated real runs.", metrics),
        Table(
            "by-phase", "By phase", by_phase, "Means over the tasks that were done on both clocks.", phases
        ),
        Table("misses", "The largest misses", largest, "errors.csv has every task."),
    ]
