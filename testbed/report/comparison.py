"""The report of a sweep."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from testbed.report import bound, charts, text, winner
from testbed.report.activity import Activity
from testbed.report.metric_names import HEADLINE, metric
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.run import clock_notice
from testbed.report.timeline import timeline
from testbed.result import Result
from testbed.sweep.comparison import Comparison
from testbed.sweep.plan import points
from testbed.sweep.text import cautions

_PLOTTED = ("act", "makespan", "time_to_start", "bytes_pulled", "mean_completion", "reward", "utility")
_TIMELINES = 2


def _means(comparison: Comparison, key: str) -> pd.DataFrame:
    """In the metric's unit, with `mean` renamed to its title."""
    frame, kind = comparison.means(key), metric(key)
    frame[["mean", "low", "high"]] /= kind.size
    return frame.rename(columns={"mean": kind.title})


def _present(comparison: Comparison, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if key in comparison.columns and comparison.runs[key].notna().any()]


def _spread(mean: float, high: float) -> str:
    places = text.decimals(mean)
    return text.number(mean, places) + ("" if math.isnan(high) else f" ± {text.number(high - mean, places)}")


def _tables(comparison: Comparison) -> list[Part]:
    named = comparison.means("act")[[*comparison.keys, "policy", "n"]]
    frame = named.rename(columns={"policy": "Policy", "n": "Seeds"})
    data = frame.copy()
    for key in _present(comparison, list(HEADLINE)):
        means, title = _means(comparison, key), metric(key).title
        frame[title] = list(map(_spread, means[title], means["high"]))
        data[[title, f"{title} low", f"{title} high"]] = means[[title, "low", "high"]]
    caption = "± is half of the 95% interval over seeds. " if len(comparison.info["seeds"]) > 1 else ""
    parts: list[Part] = [Table("means", "Means", frame, f"{caption}runs.csv has every run.", data)]
    if len(gaps := comparison.differences("act")):
        gaps["relative"] *= 100
        gaps["significant"] = gaps["significant"].map({True: "yes", False: "no"}).where(gaps["n"] > 1)
        titles = ["Policy", "Best", "Seeds", "ACT over the best (s)", "95% from (s)", "to (s)"]
        gaps.columns = pd.Index([*comparison.keys, *titles, "Over the best (%)", "Clear"])
        caption = (
            "Differences are taken seed by seed, on the same workload, so they can be clear where the means' "
            "own intervals overlap. The intervals are Student's, each for one comparison alone."
        )
        parts.append(Table("differences", "Paired differences", gaps, caption))
    return parts


def _first_values(comparison: Comparison, but: str = "") -> dict[str, object]:
    return {key: values[0] for key, values in comparison.info["settings"].items() if key != but}


def _said(values: dict[str, object]) -> str:
    return "".join(f", {key} = {value}" for key, value in values.items())


def _figures(comparison: Comparison) -> list[Part]:
    """Curves along each swept key, or bars if there is none."""
    swept = [key for key, values in comparison.info["settings"].items() if len(values) > 1]
    caption, order = f"Means of {text.count(len(comparison.info['seeds']), 'seed')}", comparison.policies
    caption += " with 95% intervals" if len(comparison.info["seeds"]) > 1 else ""
    parts: list[Part] = []
    for across in swept or [""]:
        parts.append(Section(f"As {across} varies" if across else "Policies"))
        fixed = _first_values(comparison, across)
        for key in _present(comparison, _PLOTTED):
            frame, kind = _means(comparison, key), metric(key)
            for name, value in fixed.items():
                frame = frame[frame[name] == value]
            if across:
                log = _is_geometric(comparison.info["settings"][across])
                chart = charts.curves(
                    frame, across, kind.title, "policy", "low", "high", log_x=log, order=order
                )
            else:
                chart = charts.bars(frame, "policy", kind.title, "low", "high", order=order, width=300)
            name = f"{key}-by-{across}" if across else key
            parts.append(Figure(name, kind.name, f"{caption}{_said(fixed)}.", chart))
    return parts


def _is_geometric(values: Sequence[object]) -> bool:
    """Whether the values span so much that a linear axis would crowd the small ones."""
    numbers = sorted(value for value in values if isinstance(value, int | float) and value > 0)
    return len(numbers) == len(values) > 2 and numbers[-1] >= 10 * numbers[1]


def _notices(comparison: Comparison) -> list[Part]:
    info, rows = comparison.info, comparison.rows
    parts: list[Part] = []
    if verdicts := Counter(row["verdict"] for row in rows if "verdict" in row):
        reasons = Counter(row["reasons"] for row in rows if row.get("reasons"))
        lines = [f"{text.count(count, 'run')}: {reason}" for reason, count in reasons.most_common(5)]
        title = f"Verdicts: {', '.join(f'{count} {name}' for name, count in verdicts.most_common())}."
        parts.append(Notice(title, lines, "warning" if verdicts["suspect"] else "good"))
    lines = [line.strip() for line in cautions(comparison)]
    if len(rows) < (total := len(points(info["settings"])) * len(info["seeds"]) * len(info["policies"])):
        lines.append(f"Only {len(rows):,} of {total:,} runs have ended; the same command does the rest.")
    if lines:
        parts.append(Notice("Take care.", lines, "warning"))
    ended = next((outcome for outcome in comparison.outcomes.values() if "error" not in outcome), info)
    return [*parts, clock_notice(ended)]


def _one_seed(comparison: Comparison, examples: dict[str, Result]) -> list[Part]:
    done = {policy: run.tasks[run.tasks["status"] == "done"] for policy, run in examples.items()}
    which = f"Seed {comparison.info['seeds'][0]}{_said(_first_values(comparison))}"
    parts: list[Part] = [Section("One workload, task by task", f"{which}: the first of the sweep.")]
    for title, since, to, caption in (
        ("Completion time", "arrival", "end", "From each task's arrival to its end."),
        ("Time to start", "ready", "start", "From when a task is ready until its container begins."),
    ):
        times = pd.concat(
            pd.DataFrame({f"{title} (s)": tasks[to] - tasks[since], "policy": policy})
            for policy, tasks in done.items()
        )
        curves = charts.distribution(times, f"{title} (s)", "policy", order=comparison.policies)
        parts.append(Figure(f"{title} distribution", title, caption, curves))
    parts += bound.bound_figures(examples, comparison.policies)
    ranked = sorted(examples, key=lambda policy: examples[policy].summary["act"] or math.inf)
    activities = {policy: Activity(examples[policy]) for policy in ranked[:_TIMELINES]}
    until = max(activity.until for activity in activities.values())
    for policy, activity in activities.items():
        parts.append(timeline(activity, f"timeline-{policy}", f"Timeline of {policy}", until))
    return parts


def write_comparison_report(folder: str | Path) -> Path:
    """Writes report.html and figures/ in a sweep's directory, and returns the page's path."""
    comparison = Comparison.load(folder)
    info, parts = comparison.info, _notices(comparison)
    examples = {policy: run for policy in comparison.policies if (run := comparison.first_result(policy))}
    if _present(comparison, ["act"]):
        parts += [*_tables(comparison), *_figures(comparison)]
    if examples:
        parts += _one_seed(comparison, examples)
    if "verdict" in comparison.columns:
        columns = ["policy", "seed", *comparison.keys, "verdict", "reasons", "folder"]
        parts += [Section("Runs"), Table("verdicts", "Verdicts", comparison.runs[columns])]
    policies = text.count(len(comparison.policies), "policy", "policies")
    sizes = [text.count(len(values), "value") + f" of {key}" for key, values in info["settings"].items()]
    return write_page(
        folder,
        f"{policies} on {info['scenario']}",
        winner.answer(comparison),
        parts,
        subtitle=" · ".join([info["clock"].capitalize(), text.count(len(info["seeds"]), "seed"), *sizes]),
    )
