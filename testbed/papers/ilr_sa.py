"""Wu et al., "Container Scheduling Strategy Based on Image Layer Reuse and Sequential Arrangement in Mobile
Edge Computing" (IEEE TMC 2025): Figures 6 to 8 and Table IV.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from testbed.report import charts
from testbed.report.page import Figure, Notice, Part, Table, write_page
from testbed.reproduction import Paper
from testbed.sweep import compare
from testbed.sweep.comparison import interval
from workloads.errors import PlatformError

FULL, UNORDERED, EX = "ILR-SA", "ILR-SA-1&3", "ILR-SA-ex"
SCHEDULERS = {"MCLL": "mcll", "ADCS": "adcs", "RCCO": "rcco", UNORDERED: "ilr-sa-13", FULL: "ilr-sa"}
CACHES = {UNORDERED: "ilr-sa-13"} | {
    name: f"ilr-sa-13,eviction={name.lower()}" for name in ("LFU", "LFU-M", "FaasCache", "OISS", "Entire")
}
ORDERINGS = {UNORDERED: "ilr-sa-13", FULL: "ilr-sa", EX: "ilr-sa-ex"}
METRICS = {"act": "ACT (s)", "ams": "AMS (s)"}
LINK, SHARE, COUNT = "nodes.bandwidth", "nodes.cache_share", "workload.count"
GRID: dict[str, list[Any]] = {LINK: ["5 MB/s", "10 MB/s"], SHARE: [0.7, 0.8]}
USUAL: dict[str, list[Any]] = {LINK: ["10 MB/s"], SHARE: [0.7]}
SEEDS, QUICK_SEEDS = 10, 2
REAL: dict[str, list[Any]] = {COUNT: [40], "scale.size": [0.0005], "scale.time": [0.003]}
"""The longest run, without a cache at 5 MB/s, then lasts about a minute."""

REDUCTIONS = [
    # By how many percent ILR-SA is published to lower a metric, at a bandwidth and a cache share.
    ("5 MB/s", 0.7, "act", {"MCLL": 91.3, "ADCS": 56.54, "RCCO": 75.92, UNORDERED: 70.00}),
    ("5 MB/s", 0.7, "ams", {"MCLL": 84.3, "ADCS": 44.71, "RCCO": 72.47, UNORDERED: 65.70}),
    ("10 MB/s", 0.7, "ams", {"ADCS": 36.75, "RCCO": 71.61, UNORDERED: 62.64}),
    ("5 MB/s", 0.8, "act", {"ADCS": 21.78, "RCCO": 24.81, UNORDERED: 21.81}),
]
REUSE = {
    UNORDERED: {200: 73.35, 500: 75.86, 1000: 75.40},
    FULL: {200: 91.73, 500: 95.10, 1000: 96.52},
    EX: {200: 91.73, 500: 95.15, 1000: 95.65},
}
APPROXIMATIONS = Notice(
    "What is ours",
    [
        "The paper gives no run times and no layer tree, so compare trends and percentages, not seconds.",
        "It only outlines MCLL, ADCS and RCCO: those are our approximations.",
    ],
)


def sweep(
    policies: Mapping[str, str],
    settings: Mapping[str, Sequence[Any]],
    seeds: int,
    real_out: Path | None = None,
) -> pd.DataFrame:
    """A row per run, with its `case` in words."""
    runs = compare(
        "ilr-sa", policies, seeds=seeds, settings=settings, out=real_out, real=bool(real_out), jobs=1
    ).runs
    if "error" in runs and runs["error"].notna().any():
        raise PlatformError(f"a run failed: {runs['error'].dropna().iloc[0]}")
    if LINK in settings:
        return runs.assign(case="γ " + runs[LINK] + ", η " + runs[SHARE].astype(str))
    return runs.assign(case=runs[COUNT].astype(str) + " tasks")


def reductions(runs: pd.DataFrame, ours: str = "Ours (%)") -> pd.DataFrame:
    """The published reductions, beside those of the means over these runs' seeds."""
    rows = []
    for link, share, metric, published in REDUCTIONS:
        case = runs[(runs[LINK] == link) & (runs[SHARE] == share)]
        means = case.groupby("policy")[metric].mean()
        rows += [
            {
                "Case": case["case"].iloc[0],
                "Metric": metric.upper(),
                "Against": baseline,
                "Published (%)": percent,
                ours: 100 * (1 - means[FULL] / means[baseline]),
            }
            for baseline, percent in published.items()
            if len(case)
        ]
    return pd.DataFrame(rows)


def reuse(runs: pd.DataFrame) -> pd.DataFrame:
    means = runs.groupby(["policy", COUNT])[["reuse", "plan_seconds"]].mean().to_dict("index")
    return pd.DataFrame(
        {
            "Policy": policy,
            "Tasks": count,
            "Published reuse (%)": percent,
            "Our reuse (%)": 100 * means[policy, count]["reuse"],
            "Our planning (s)": means[policy, count]["plan_seconds"],
        }
        for policy, published in REUSE.items()
        for count, percent in published.items()
    )


def reduction_findings(table: pd.DataFrame, ours: str) -> list[str]:
    def listed(values: "pd.Series[float]") -> str:
        return " / ".join(f"{value:.0f}" for value in values)

    wins, as_large = (table[ours] > 0).sum(), (table[ours] >= table["Published (%)"]).sum()
    headline = (
        f"ILR-SA wins {wins} of {len(table)} published comparisons, {as_large} by as much as published."
    )
    return [headline] + [
        f"At {case}, ILR-SA lowers {metric} against {' / '.join(rows['Against'])} by {listed(rows[ours])}% "
        f"(published: {listed(rows['Published (%)'])}%)."
        for (case, metric), rows in table.groupby(["Case", "Metric"], sort=False)
    ]


def findings(schedulers: pd.DataFrame, caches: pd.DataFrame, orderings: pd.DataFrame) -> list[str]:
    acts = caches.groupby("policy")["act"].mean().sort_values()
    ranking = ", ".join(
        f"{name} {act / acts[UNORDERED] - 1:+.1%}" for name, act in acts.drop(UNORDERED).items()
    )
    largest = reuse(orderings).query("Tasks == 1000")
    shares = ", ".join(f"{row[0]} {row[3]:.1f}% (published: {row[2]:.1f}%)" for row in largest.to_numpy())
    return [
        *reduction_findings(reductions(schedulers), "Ours (%)"),
        f"ACT under other caches, against the knapsack's: {ranking} (published: the knapsack leads "
        "narrowly, and Entire is last).",
        f"Reuse at 1,000 tasks: {shares}.",
    ]


def figure(name: str, title: str, caption: str, runs: pd.DataFrame) -> Figure:
    """ACT and AMS side by side, with a group of bars for each case."""

    def panel(metric: str, axis: str) -> Any:
        rows = [
            (case, policy, *interval(values.tolist()))
            for (case, policy), values in runs.groupby(["case", "policy"], sort=False)[metric]
        ]
        frame = pd.DataFrame(rows, columns=["Case", "Policy", axis, "low", "high"])
        order = list(dict.fromkeys([FULL, UNORDERED, *frame["Policy"]]))
        return charts.bars(frame, "Case", axis, "low", "high", series="Policy", order=order, width=280)

    act, ams = (panel(metric, axis) for metric, axis in METRICS.items())
    return Figure(name, title, caption, act | ams)


class IlrSaPaper(Paper):
    runs_on_containers = True

    def run(self) -> str:
        return self._measure() if self.real else self._simulate(QUICK_SEEDS if self.quick else SEEDS)

    def _simulate(self, seeds: int) -> str:
        schedulers = sweep(SCHEDULERS, GRID, seeds)
        caches = sweep(CACHES, {COUNT: [200, 500]}, seeds)
        orderings = sweep(ORDERINGS, {COUNT: [200, 500, 1000]}, seeds)
        runs = [schedulers.assign(figure=6), caches.assign(figure=7), orderings.assign(figure=8)]
        pd.concat(runs).to_csv(self.out / "runs.csv", index=False)
        spread = f"Means of {seeds} seeds, with 95% intervals."
        usual = f"γ 10 MB/s, η 0.7. {spread}"
        preloaded = caches.loc[caches["policy"] == "OISS", "bytes_preloaded"].mean() / 1e9
        parts: list[Part] = [
            APPROXIMATIONS,
            figure("figure-6", "Figure 6: schedulers", f"200 tasks. {spread}", schedulers),
            Table("reductions", "What ILR-SA saves", reductions(schedulers), "Below zero, ILR-SA is worse."),
            figure(
                "figure-7",
                "Figure 7: caches, without the ordering phase",
                f"{usual} OISS starts with {preloaded:.0f} GB preloaded at no cost; the others start empty.",
                caches,
            ),
            figure("figure-8", "Figure 8: ordering", usual, orderings),
            Table(
                "table-4",
                "Table IV: reuse",
                reuse(orderings),
                "Planning is that of phases 1 and 2, on this machine. At 1,000 tasks the paper's phase 2 "
                "alone takes 17.41 s, or 0.87 s in ILR-SA-ex, on other hardware.",
            ),
        ]
        lines = findings(schedulers, caches, orderings)
        write_page(self.out, "ILR-SA, reproduced", lines, parts, subtitle=f"Simulated, {seeds} seeds")
        return "\n".join(lines)

    def _measure(self) -> str:
        """Figure 6 with fewer tasks, smaller layers and shorter times; if quick, only one of its cases."""
        settings = REAL | (USUAL if self.quick else GRID)
        measured = sweep(SCHEDULERS, settings, 1, self.out / "measured")
        simulated = sweep(SCHEDULERS, settings, 1)
        pd.concat([measured.assign(clock="measured"), simulated.assign(clock="simulated")]).to_csv(
            self.out / "runs.csv", index=False
        )
        both = measured.merge(simulated, on=["case", "policy"], suffixes=("", " simulated"))
        clocks = pd.DataFrame({"Case": both["case"], "Policy": both["policy"], "Verdict": both["verdict"]})
        for metric, name in METRICS.items():
            clocks[f"Measured {name}"] = both[metric]
            clocks[f"Over simulated {metric.upper()} (%)"] = 100 * (
                both[metric] / both[f"{metric} simulated"] - 1
            )
        table = reductions(measured, "Measured (%)")
        table["Simulated (%)"] = reductions(simulated)["Ours (%)"]
        doubts = [
            f"{run['policy']} at {run['case']}: {run['done']} of {run['tasks']} tasks done, verdict "
            f"{run['verdict']}. {run['reasons']}"
            for run in measured.to_dict("records")
            if run["verdict"] != "valid" or run["done"] < run["tasks"]
        ]
        scale = (
            f"{REAL[COUNT][0]} tasks against the paper's 200, so there is less to reuse; layers at "
            f"{REAL['scale.size'][0]:g} and times at {REAL['scale.time'][0]:g} of the scenario's. One seed."
        )
        worst = clocks["Over simulated ACT (%)"].abs().max()
        lines = [
            *reduction_findings(table, "Measured (%)"),
            f"Measured ACT is within {worst:.1f}% of the ideal model's.",
            scale,
        ]
        parts: list[Part] = [
            *([Notice("Runs to doubt", doubts, "warning")] if doubts else []),
            APPROXIMATIONS,
            figure("figure-6", "Figure 6 on containers", "In the scenario's seconds.", measured),
            Table("reductions", "What ILR-SA saves", table, "Below zero, ILR-SA is worse."),
            Table("clocks", "Measured against simulated", clocks),
        ]
        write_page(self.out, "ILR-SA on real containers", lines, parts, subtitle="Measured, scaled down")
        return "\n".join(lines + doubts)
