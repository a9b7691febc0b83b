"""Zhang, Tang, Lou and Jia, "Online Joint Scheduling of Delay-Sensitive and Computation-Oriented Tasks in
Edge Computing": convergence, and utility, cost, reward and finish time as the request rate grows.
"""

from typing import NamedTuple

import pandas as pd

from testbed.papers._learning import Study, change
from testbed.report import charts
from testbed.report.page import Figure, Notice, Part, Table, write_page
from testbed.report.text import number
from testbed.reproduction import Paper

HEURISTICS = ("first-fit", "worst-fit", "tetris")
POLICIES = ("ojts", *HEURISTICS)
METRICS = {"utility": "Utility", "cost": "Cost", "reward": "Reward", "makespan": "Last finish (s)"}
PUBLISHED_RATE, PAPER_SECONDS, JOB_GAP = 40, 1800, 30
RATE = "Requests per second"


class Budget(NamedTuple):
    seconds: int
    """Of arrivals, in a run that is judged."""
    training_seconds: int
    episodes: int
    rates: tuple[int, ...]
    seeds: int


QUICK = Budget(180, 90, 15, (20, 40, 60), 3)
FULL = Budget(PAPER_SECONDS, PAPER_SECONDS, 20, (10, 20, 30, 40, 50, 60), 10)


def _settings(rate: int, seconds: int) -> dict[str, object]:
    return {
        "workload.0.rate": rate,
        "workload.0.span": seconds,
        "workload.1.count": max(1, seconds // JOB_GAP),
    }


def _case(rate: int) -> str:
    return f"rate {rate}"


def _claims(study: Study, budget: Budget) -> pd.DataFrame:
    usual, high = (study.means(_case(rate), list(METRICS)) for rate in (PUBLISHED_RATE, max(budget.rates)))
    sooner = [name for name in HEURISTICS if usual["makespan"][name] < usual["makespan"]["ojts"]]
    rows = [
        (
            f"{METRICS[key]} against tetris, at 40 requests/s",
            told,
            change(usual[key]["ojts"], usual[key]["tetris"]),
        )
        for key, told in (("utility", "+26.0%"), ("reward", "+51.2%"))
    ]
    share = f"{high['cost']['ojts'] / high['cost']['worst-fit']:.1%}"
    rows.append((f"Cost as a share of worst-fit's, at {max(budget.rates)} requests/s", "69.5%", share))
    rows.append(("Baselines that finish sooner, at 40 requests/s", "all", ", ".join(sooner) or "none"))
    return pd.DataFrame(rows, columns=["Claim", "Published", "Ours"])


class OjtsPaper(Paper):
    def run(self) -> str:
        return self.report(QUICK, jobs=1) if self.quick else self.report(FULL, jobs=None)

    def report(self, budget: Budget, jobs: int | None) -> str:
        study, cases = (
            Study("ojts", self.out, budget.seeds, jobs),
            {rate: _case(rate) for rate in budget.rates},
        )
        for rate, case in cases.items():
            # One update for each second.
            training, tuning = _settings(rate, budget.training_seconds), {"updates": budget.training_seconds}
            learned = study.learn("ojts", case, "ojts", budget.episodes, training, tuning)
            study.judge(
                case, {"ojts": learned} | {name: name for name in HEURISTICS}, _settings(rate, budget.seconds)
            )

        claims, rewards = _claims(study, budget), study.means(_case(PUBLISHED_RATE), ["reward"])["reward"]
        rival = str(rewards.drop("ojts").idxmax())
        lines = [
            f"At 40 requests a second, the reward of ojts is {number(rewards['ojts'])}: "
            f"{change(rewards['ojts'], rewards[rival])} against {rival}, the best heuristic.",
            *(f"{claim}: {ours} (published: {told})." for claim, told, ours in claims.to_numpy()),
        ]
        spent = (
            f"Each rate has its own agent, trained for {budget.episodes} episodes of "
            f"{budget.training_seconds:,} s, and judged on {budget.seeds} fresh seeds of "
            f"{budget.seconds:,} s. The paper's runs last 1,800 s."
        )
        table = pd.concat(
            study.means(case, list(METRICS)).reset_index(names="Policy").assign(**{RATE: rate})
            for rate, case in cases.items()
        )[[RATE, "Policy", *METRICS]].rename(columns=METRICS)
        curves = study.curves.rename(columns={"episode": "Episode", "reward": "Mean utility of a task"})
        parts: list[Part] = [
            Notice("The budget", [spent]),
            Table("published", "Ours beside the published figures", claims),
            *(
                Figure(
                    key, title, "Means, with 95% intervals.", study.sweep(cases, RATE, key, title, POLICIES)
                )
                for key, title in METRICS.items()
            ),
            Figure(
                "convergence",
                "Convergence",
                "While training. A batch task counts 0.1.",
                charts.curves(curves, "Episode", "Mean utility of a task", "case", zero=False),
            ),
            Table("means", "Means by rate", table),
        ]
        write_page(self.out, "OJTS, reproduced", lines, parts, subtitle="Simulated")
        return "\n".join([*lines, spent])
