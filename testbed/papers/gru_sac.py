"""Lu, Li, Guo, Ding, Tang and Wang, "Container Scheduling with Dynamic Computing Resource for Microservice
Deployment in Edge Computing": convergence, and the effect of the number of nodes, of requests and of α.
"""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from controller.strategy import Strategy
from testbed.papers._learning import REWARD, Study, change
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.text import number
from testbed.reproduction import Paper

FAITHFUL = ("gru-sac", "gru-ppo", "sac", "ppo", "dqn")
"""Trained with the settings of the authors' code."""
TUNED, SHARED, HEURISTICS = "gru-sac tuned", "shared-ppo", ("largest-share", "random", "greedy")
TUNING = {"temperature": 0.5, "discount": 0, "critic_rate": 2e-3, "updates": 60}
TIME_FACTOR = 3
"""Ours, as for the weights that ship. A larger α in training stands for the delay that a request causes."""
POLICIES = ("gru-sac", TUNED, SHARED, *HEURISTICS, *FAITHFUL[1:])
METRICS = {
    "reward": REWARD,
    "total_time": "Total time (s)",
    "modelled_energy": "Modelled energy (J)",
    "download_time": "Download time (s)",
    "on_time": "Share on time",
}
BASE = "base"
PAPER_SLOTS, PAPER_BATCH = 2000, 3000
CONVERGED = {"gru-sac": 40, "ppo": 75, "sac": 110}
"""The episodes at which the paper says that they converge."""


class Axis(NamedTuple):
    name: str
    key: str
    title: str
    base: float
    metrics: tuple[str, str]


NODES = Axis("nodes", "nodes.count", "Nodes", 15, ("reward", "total_time"))
REQUESTS = Axis("requests", "workload.most", "Most requests in a slot", 20, ("reward", "total_time"))
ALPHA = Axis("alpha", "time_weight", "α", 1, ("total_time", "modelled_energy"))


class Budget(NamedTuple):
    slots: int
    episodes: int
    seeds: int
    values: Mapping[Axis, tuple[float, ...]]
    """Beside the base."""
    swept: tuple[str, ...]
    """The learners that are trained again at each of those values."""


QUICK = Budget(300, 12, 3, {NODES: (10, 30), REQUESTS: (10,), ALPHA: (0.5, 4)}, (TUNED,))
FULL = Budget(
    PAPER_SLOTS, 40, 10, {NODES: (10, 20, 30), REQUESTS: (5, 10, 15), ALPHA: (0.5, 2, 4)}, (*FAITHFUL, TUNED)
)


def converged_at(rewards: "pd.Series[float]") -> int | None:
    """The episode from which the curve stays in the top tenth of its range, if it ends above its start."""
    near = rewards.to_numpy() >= rewards.max() - 0.1 * (rewards.max() - rewards.min())
    stays = near[::-1].cumprod().sum()
    return (
        int(len(near) - stays + 1) if 1 < stays < len(near) and rewards.iloc[-1] > rewards.iloc[0] else None
    )


def _case(axis: Axis, value: float) -> str:
    return BASE if value == axis.base else f"{axis.name} {value}"


def _experiments(study: Study, budget: Budget) -> None:
    def learn(label: str, case: str, settings: Mapping[str, float]) -> Strategy:
        policy = label.split()[0]
        tuning: dict[str, object] = dict(TUNING) if label == TUNED else {}
        if budget.slots != PAPER_SLOTS and label != SHARED:
            # A shorter episode keeps its number of updates, on batches that are smaller in proportion.
            usual = {"ppo": 1000, "gru-ppo": 2000}.get(policy, PAPER_BATCH)
            tuning["batch"] = max(1, usual * budget.slots // PAPER_SLOTS)
        if label == TUNED:
            settings = {**settings, ALPHA.key: TIME_FACTOR * settings.get(ALPHA.key, ALPHA.base)}
        return study.learn(label, case, policy, budget.episodes, settings, tuning)

    length: dict[str, float] = {"workload.slots": budget.slots}
    policies = {label: label if label in HEURISTICS else learn(label, BASE, length) for label in POLICIES}
    study.judge(BASE, policies, length)
    unchanged = {label: policies[label] for label in (SHARED, *HEURISTICS)}
    for axis, values in budget.values.items():
        for value in values:
            case, settings = _case(axis, value), length | {axis.key: value}
            study.judge(
                case, {label: learn(label, case, settings) for label in budget.swept} | unchanged, settings
            )


def _claims(study: Study, budget: Budget) -> pd.DataFrame:
    means, curves = study.means(BASE, list(METRICS)), study.curves
    objective, time = means["total_time"] + means["modelled_energy"], means["total_time"]
    baselines = [*FAITHFUL[1:], "greedy"]
    worst, best = str(objective[baselines].idxmax()), str(objective[baselines].idxmin())
    rows = []
    for label in ("gru-sac", TUNED):
        against = " and ".join(
            f"{change(objective[label], objective[other])} ({other})" for other in (worst, best)
        )
        rows += [
            (f"Objective of {label} against the worst and best baselines", "down to −65%", against),
            (f"Total time of {label} against sac", "nearly −75%", change(time[label], time["sac"])),
        ]
    for label, episode in CONVERGED.items():
        ours = converged_at(curves[(curves["case"] == BASE) & (curves["policy"] == label)]["reward"])
        rows.append(
            (f"Episode at which {label} converges", str(episode), str(ours or f"not in {budget.episodes}"))
        )

    def trade(ours: "pd.Series[float]", theirs: "pd.Series[float]") -> str:
        time, energy = (change(ours[key], theirs[key]) for key in ("total_time", "modelled_energy"))
        return f"time {time}, energy {energy}"

    rows.append(
        ("gru-ppo against gru-sac", "like time, more energy", trade(means.T["gru-ppo"], means.T["gru-sac"]))
    )
    least, most = (pick(ALPHA.base, *budget.values[ALPHA]) for pick in (min, max))
    low, high = (study.means(_case(ALPHA, value), list(METRICS)).T for value in (least, most))
    for label in (label for label in ("gru-sac", TUNED, SHARED) if label in low and label in high):
        rows.append(
            (f"α from {least} to {most}, {label}", "less time, more energy", trade(high[label], low[label]))
        )
    return pd.DataFrame(rows, columns=["Claim", "Published", "Ours"])


class GruSacPaper(Paper):
    def run(self) -> str:
        return self.report(QUICK, jobs=1) if self.quick else self.report(FULL, jobs=None)

    def report(self, budget: Budget, jobs: int | None) -> str:
        study = Study("gru-sac", self.out, budget.seeds, jobs)
        _experiments(study, budget)
        means = study.means(BASE, list(METRICS)).sort_values("reward", ascending=False)
        claims = _claims(study, budget)
        ranking = ", ".join(f"{label} {number(reward)}" for label, reward in means["reward"].items())
        lines = [f"Mean reward on fresh seeds, best first: {ranking}."]
        lines += [f"{claim}: {ours} (published: {told})." for claim, told, ours in claims.to_numpy()]
        spent = (
            f"Each agent trained for {budget.episodes} episodes of {budget.slots:,} slots, and was judged on "
            f"{budget.seeds} fresh seeds. The paper trains for 400 episodes of 2,000 slots, all of one seed."
        )
        # The tuned agent trains under another α, so its curve has another scale.
        learners = [label for label in POLICIES if label not in (*HEURISTICS, TUNED)]
        parts: list[Part] = [
            Notice("The budget", [spent]),
            Table("published", "Ours beside the published figures", claims),
            Table(
                "means", "With 15 nodes and α = 1", means.rename(columns=METRICS).reset_index(names="Policy")
            ),
            Figure("convergence", "Convergence", "While exploring.", study.convergence(BASE, learners)),
            Section(
                "Varying the setting",
                f"{SHARED} keeps its weights; the others are trained again at each value.",
            ),
        ]
        shown = [label for label in POLICIES if label in (*budget.swept, SHARED, *HEURISTICS)]
        for axis, values in budget.values.items():
            cases = {value: _case(axis, value) for value in sorted((axis.base, *values))}
            left, right = (study.sweep(cases, axis.title, key, METRICS[key], shown) for key in axis.metrics)
            parts.append(Figure(axis.name, axis.title, "Means, with 95% intervals.", left | right))
        write_page(self.out, "GRU-SAC, reproduced", lines[:1], parts, subtitle="Simulated")
        return "\n".join([*lines, spent])
