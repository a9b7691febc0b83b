"""The report of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from testbed.report import bound, charts, text, usage
from testbed.report.activity import Activity
from testbed.report.metric_names import HEADLINE, metric
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.timeline import timeline
from testbed.result import Result

_MODELS = {
    "ideal": "a pull takes its missing bytes over the bandwidth, and a container starts at once.",
    "calibrated": "the costs of pulls, starts and messages were fitted on a real stack.",
}


def clock_notice(facts: Mapping[str, Any]) -> Notice:
    """Says whether the numbers are modelled or measured. `facts` are a run's summary."""
    if facts["clock"] != "measured":
        model = facts.get("model", "ideal")
        return Notice("Modelled, not measured.", [f"Simulated with the {model} model: {_MODELS.get(model)}"])
    factors = [f"{name} × {factor:g}" for name, factor in facts.get("scale", {}).items() if factor != 1]
    scaled = (
        f"Scaled by {', '.join(factors)}. Numbers are in the scenario's units, so scaling magnifies "
        "fixed costs such as a container's start."
    )
    return Notice("Measured on real containers.", [scaled] if factors else [])


def verdict_notice(summary: Mapping[str, Any]) -> list[Notice]:
    if "verdict" not in summary:
        return []
    if summary["reasons"]:
        return [Notice("Verdict: suspect.", summary["reasons"], "warning")]
    return [Notice("Verdict: valid.", ["No check found a reason to doubt the timings."], "good")]


def _answer(summary: Mapping[str, Any]) -> str:
    done, tasks = summary["done"], text.count(summary["tasks"], "task")
    doubt = " The run is suspect." if summary.get("verdict") == "suspect" else ""
    if not done:
        return f"{summary['policy']} finished none of {tasks}.{doubt}"
    share = f"all {tasks}" if done == summary["tasks"] > 1 else f"{done:,} of {tasks}"
    return (
        f"{summary['policy']} finished {share} in {text.number(summary['makespan'])} s, with an average "
        f"completion time (ACT) of {text.number(summary['act'])} s.{doubt}"
    )


def _not_done(result: Result) -> list[Part]:
    left, stopped = result.tasks[result.tasks["status"] != "done"], result.summary["stopped"]
    if left.empty:
        return [Notice("Stopped early:", [stopped], "warning")] if stopped else []
    usual = {"unfinished": stopped or "", "oom": "it used more than its memory"}
    reasons = left["reason"].astype(object).fillna(left["status"].map(usual))
    if "exit_code" in left:
        reasons = reasons.fillna(left["exit_code"].dropna().map("exit code {:.0f}".format))
    groups = left.groupby([left["status"], reasons.fillna("")], sort=False)["task"]
    rows = [(status, len(names), why, ", ".join(names[:3])) for (status, why), names in groups]
    frame = pd.DataFrame(sorted(rows, key=lambda row: -row[1]), columns=["Status", "Tasks", "Why", "Such as"])
    counts = ", ".join(f"{count:,} {status}" for status, count in left["status"].value_counts().items())
    return [
        Notice(f"Not done: {counts}.", ["ACT covers only the tasks that are done."], "warning"),
        Table("not-done", "Tasks not done", frame, "tasks.csv has a row for each."),
    ]


def _times(result: Result) -> list[Part]:
    done = result.tasks[result.tasks["status"] == "done"]
    if done.empty:
        return []
    total, running = done["end"] - done["arrival"], done["end"] - done["start"]
    phases = {
        "wait for parents": (done["ready"] - done["arrival"]).mean(),
        "wait for a decision": (done["dispatched"] - done["ready"]).mean(),
        "wait on the node": (done["start"] - done["dispatched"] - done["pull_seconds"]).mean()
        - done["input_seconds"].mean(),
        "pull": done["pull_seconds"].mean(),
        "input": done["input_seconds"].mean(),
        "run": running.mean(),
    }
    rows = [(name, mean) for name, mean in phases.items() if abs(mean) > 1e-9 or name in ("pull", "run")]
    parts = pd.DataFrame(rows, columns=["phase", "Mean per task (s)"])
    since = {"to its end": total, "to its start": total - running}
    axis = "Time from a task's arrival (s)"
    times = pd.concat(pd.DataFrame({axis: values, "to": name}) for name, values in since.items())
    median, high, most = (text.number(total.quantile(share)) for share in (0.5, 0.95, 1))
    caption = f"Half of the tasks are done within {median} s, 95% within {high} s, and all within {most} s."
    bars = charts.bars(parts, "phase", "Mean per task (s)", plain=True, width=280)
    return [
        Figure("completion-times", "Completion times", caption, charts.distribution(times, axis, "to")),
        Figure("phases", "Where the time went", "The parts add up to the ACT.", bars),
    ]


def _facts(result: Result) -> list[Part]:
    info = result.info
    numbers = {key: value for key, value in result.summary.items() if key not in ("format", "seed")}
    rows = [
        (metric(key).title, value / metric(key).size if metric(key).size != 1 else value)
        for key, value in numbers.items()
        if isinstance(value, int | float)
    ]
    setup = {key: info[key] for key in ("scenario", "seed", "policy", "eviction", "order", "pull")}
    given = [(name, str(value)) for name, value in (*setup.items(), *info["settings"].items())]
    return [
        Table("summary", "Metrics", pd.DataFrame(rows, columns=["Metric", "Value"], dtype=object)),
        Table(
            "setup", "Set-up", pd.DataFrame([*given, *info["versions"].items()], columns=["Setting", "Value"])
        ),
    ]


def write_run_report(result: Result, folder: str | Path) -> Path:
    """Writes report.html and figures/ under the folder, and returns the page's path."""
    summary, scenario, activity = result.summary, result.scenario, Activity(result)
    parts: list[Part] = [*verdict_notice(summary), clock_notice(summary), *_not_done(result)]
    if notes := result.info["notes"]:
        parts.append(Notice("About the inputs:", notes))
    parts += [Section("Tasks"), timeline(activity), *_times(result)]
    parts += bound.bound_figures({summary["policy"]: result})
    parts += [Section("Caches, links and CPUs"), *usage.cache_figures(activity)]
    parts += [*usage.link_figures(activity), *usage.cpu_figures(activity)]
    parts += [Section("Numbers"), *_facts(result), usage.node_table(activity, result.tasks)]
    sizes = ((scenario.nodes, "node"), (scenario.images, "image"), (scenario.tasks, "task"))
    about = [summary["clock"].capitalize(), *(text.count(len(things), noun) for things, noun in sizes)]
    return write_page(
        folder,
        f"{summary['policy']} on {summary['scenario']}",
        _answer(summary),
        parts,
        subtitle=" · ".join([*about, f"{summary['eviction']} eviction", f"seed {summary['seed']}"]),
        numbers={kind.name: kind.show(summary[key]) for key, kind in HEADLINE.items() if key in summary},
    )
