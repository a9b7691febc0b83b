"""Guo, Guan, Chen, Ji and Peng, "Delay-Optimal Scheduling of VMs in a Queueing Cloud Computing System with
Heterogeneous Workloads" (IEEE TSC 2022): its six scenarios, which are three grids of rates and tail shapes.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from testbed.report import charts
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.text import number
from testbed.reproduction import Paper
from testbed.scenario_file import locate
from testbed.sweep import compare
from testbed.sweep.plan import cell
from testbed.yaml_file import Document

POLICIES = ("fifo-mmbf", "sjf-mmbf", "sjf-qmw")
SLOTS, QUICK_SLOTS = 65_536, 4_096
RATES, SHAPES, ALL_SHAPES = (0.03, 0.04, 0.05, 0.06, 0.07, 0.08), (0.5, 0.7), (0.5, 0.6, 0.7, 0.8, 0.9)
RATE, SHAPE = "λ1 (jobs per slot)", "Tail shape ξ"
COMPLETION, HOSTING = "Mean completion (slots)", "Hosting ratio"
METRICS = {
    "mean_completion": COMPLETION,
    "act": "Finished only",
    "type_mean_completion": "By type",
    "hosting_ratio": HOSTING,
}


class Point(NamedTuple):
    """λ1 and ξ1. The other types follow, at rates λ1 and 3 λ1, or stay at 0.05, 0.15 and ξ = 0.5."""

    rate: float
    shape: float
    all_types: bool


HEAVY, SCENARIO_3 = Point(0.08, 0.7, True), Point(0.08, 0.7, False)
PUBLISHED = {
    "Heavy": (HEAVY, ("about 8,000", "about 2,000", "about 500")),
    "Scenario 3": (SCENARIO_3, ("over 70", "50 to 55", "under 25")),
}
BY_RATE = [Point(rate, shape, every) for every in (False, True) for shape in SHAPES for rate in RATES]
BY_SHAPE = [Point(0.05, shape, True) for shape in ALL_SHAPES]


def simulate_points(
    points: Sequence[Point], seeds: Iterable[int], slots: int, jobs: int | None
) -> pd.DataFrame:
    """A row per run: the point's fields, the seed, the policy and METRICS."""
    document = Document.read(locate("sjf-qmw"))
    document.set("workload.span", slots)
    document.set("horizon", slots)

    def types(point: Point) -> list[dict[str, Any]]:
        rate, shape = point[:2] if point.all_types else (0.05, 0.5)
        laws = point[:2], (rate, shape), (round(3 * rate, 9), shape)
        return [
            kind | {"rate": rate, "duration": kind["duration"] | {"shape": shape}}
            for kind, (rate, shape) in zip(document.data["workload"]["types"], laws, strict=True)
        ]

    # Two grids meet in one workload, which is simulated once.
    workloads = {cell(types(point)): types(point) for point in points}
    settings = {"workload.types": list(workloads.values())}
    runs = compare(document.data, POLICIES, seeds=list(seeds), settings=settings, jobs=jobs).runs
    if "error" in runs and runs["error"].notna().any():
        raise RuntimeError(f"a run failed: {runs['error'].dropna().iloc[0]}")
    keys = pd.DataFrame([{**point._asdict(), "workload.types": cell(types(point))} for point in points])
    return keys.merge(runs)[[*Point._fields, "seed", "policy", *METRICS]]


def at(runs: pd.DataFrame, points: Iterable[Point]) -> pd.DataFrame:
    return pd.DataFrame(list(points)).merge(runs)


def medians(runs: pd.DataFrame, point: Point, metric: str) -> list[float]:
    """By policy. Lengths have no finite variance, so one seed's longest job would rule a mean over seeds."""
    return at(runs, [point]).groupby("policy")[metric].median()[list(POLICIES)].tolist()


def in_order(runs: pd.DataFrame, point: Point, metric: str) -> str:
    by_seed = at(runs, [point]).pivot(index="seed", columns="policy", values=metric)
    fifo, mmbf, qmw = (by_seed[policy] for policy in POLICIES)
    return f"{((fifo > mmbf) & (mmbf > qmw)).sum()} of {len(by_seed)} seeds"


def findings(runs: pd.DataFrame) -> list[str]:
    def ours(point: Point, metric: str) -> str:
        values = medians(runs, point, metric)
        return " / ".join(f"{v:.1%}" if metric == "hosting_ratio" else number(v) for v in values)

    lines = [
        f"{name}: mean completion of {' / '.join(POLICIES)} is {ours(point, 'mean_completion')} slots "
        f"(published: {' / '.join(published)}), in the published order in "
        f"{in_order(runs, point, 'mean_completion')}."
        for name, (point, published) in PUBLISHED.items()
    ]
    light = min(min(medians(runs, p, "hosting_ratio")) for p in BY_RATE if p.all_types and p.rate <= 0.05)
    return [
        *lines,
        f"By the mean of type means (the paper's equation 14), that order holds in "
        f"{in_order(runs, HEAVY, 'type_mean_completion')} of the heavy case and "
        f"{in_order(runs, BY_SHAPE[0], 'type_mean_completion')} at λ1 = 0.05, ξ = 0.5.",
        f"Hosting is at least {light:.1%} up to λ1 = 0.05 (published: 100%), and "
        f"{ours(HEAVY, 'hosting_ratio')} in the heavy case (published: sjf-qmw leads, the others are alike).",
        f"At ξ = 0.9, hosting is {ours(BY_SHAPE[-1], 'hosting_ratio')} (published for sjf-qmw: about 80%).",
    ]


def _curves(runs: pd.DataFrame, points: Iterable[Point], x: str, metric: str, title: str) -> Any:
    frame = at(runs, points).groupby([x, "policy"])[metric].agg(["median", "min", "max"]).reset_index()
    across, up, ratio = RATE if x == "rate" else SHAPE, METRICS[metric], metric == "hosting_ratio"
    frame = frame.rename(columns={x: across, "median": up})
    chart = charts.curves(
        frame, across, up, "policy", "min", "max", log_y=not ratio, zero=False, order=POLICIES, width=320
    )
    return chart.properties(title=title)


def _parts(runs: pd.DataFrame, grid: pd.DataFrame) -> list[Part]:
    def by_rate(all_types: bool, metric: str) -> Any:
        left, right = (
            _curves(grid, [Point(rate, shape, all_types) for rate in RATES], "rate", metric, f"ξ1 = {shape}")
            for shape in SHAPES
        )
        return (left | right).resolve_scale(y="shared")

    table = pd.DataFrame(
        {
            "Case": name,
            "Policy": policy,
            "Published": published[index],
            **{title: medians(runs, point, metric)[index] for metric, title in METRICS.items()},
        }
        for name, (point, published) in PUBLISHED.items()
        for index, policy in enumerate(POLICIES)
    )
    hosting, completion = (
        _curves(grid, BY_SHAPE, "shape", metric, "λ1 = 0.05")
        for metric in ("hosting_ratio", "mean_completion")
    )
    spread = f"Lines are medians of {grid['seed'].nunique()} seeds, and bands their range."
    one, every = (
        "Type 1 varies; the others keep rates 0.05 and 0.15, and ξ = 0.5.",
        "Rates are λ1 × (1, 1, 3).",
    )
    return [
        Table(
            "published",
            "Ours beside the published figures",
            table,
            f"Medians of {runs['seed'].nunique()} seeds at λ1 = 0.08 and ξ1 = 0.7. Mean completion counts a "
            "job that is unfinished at the horizon at its age. By type is the mean of the types' means.",
        ),
        Section("The six scenarios", spread),
        Figure("scenarios-1-3", "Scenarios 1 and 3: completion", one, by_rate(False, "mean_completion")),
        Figure("scenarios-2-4", "Scenarios 2 and 4: completion", every, by_rate(True, "mean_completion")),
        Figure(
            "scenario-5", "Scenario 5: jobs started of those arrived", every, by_rate(True, "hosting_ratio")
        ),
        Figure("scenario-6", "Scenario 6: ever heavier tails", every, hosting | completion),
    ]


class SjfQmwPaper(Paper):
    def run(self) -> str:
        if self.quick:
            return self.report(QUICK_SLOTS, grid_seeds=2, published_seeds=5, jobs=1)
        return self.report(SLOTS, grid_seeds=4, published_seeds=10, jobs=None)

    def report(self, slots: int, grid_seeds: int, published_seeds: int, jobs: int | None) -> str:
        grid = simulate_points(list(dict.fromkeys(BY_RATE + BY_SHAPE)), range(1, grid_seeds + 1), slots, jobs)
        more = simulate_points([HEAVY, SCENARIO_3], range(grid_seeds + 1, published_seeds + 1), slots, jobs)
        runs = pd.concat([grid, more], ignore_index=True)
        runs.to_csv(self.out / "runs.csv", index=False)
        lines, parts = findings(runs), _parts(runs, grid)
        cautions = []
        if slots != SLOTS:
            cautions = [
                f"These runs last {slots:,} slots, and the paper's {SLOTS:,}. Overloaded queues grow with "
                "time, so compare the policies' order with the paper, not the levels."
            ]
            parts.insert(0, Notice("A shortened run", cautions, tone="warning"))
        subtitle = f"Simulated, {slots:,} slots a run"
        write_page(self.out, "SJF-MMBF and SJF-QMW, reproduced", lines, parts, subtitle=subtitle)
        return "\n".join(lines + cautions)
