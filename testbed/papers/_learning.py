"""What the reproductions of the learned policies share: training, judging on fresh seeds, and charts."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from controller.strategy import Strategy, choose_strategy
from testbed.report import charts
from testbed.result import claim
from testbed.sweep import compare
from testbed.sweep.comparison import interval
from testbed.training import train

REWARD = "Mean reward of a task"


@dataclass
class Study:
    """Gathers the learning curves and the runs of a paper's experiments on its bundled scenario."""

    scenario: str
    out: Path
    seeds: int
    jobs: int | None
    _curves: list[pd.DataFrame] = field(default_factory=list)
    _runs: list[pd.DataFrame] = field(default_factory=list)

    def learn(
        self,
        label: str,
        case: str,
        policy: str,
        episodes: int,
        settings: Mapping[str, object],
        tuning: Mapping[str, object],
    ) -> Strategy:
        """The policy with weights trained for this case, which stay under weights/."""
        print(f"Training {label} for {episodes} episodes ({case})", file=sys.stderr, flush=True)
        if not self._curves:
            claim(self.out / "weights", force=True)
        path = self.out / "weights" / f"{label} {case}.npz".replace(" ", "-")
        trained = train(
            self.scenario,
            policy,
            path,
            episodes=episodes,
            evaluate=0,
            settings=settings,
            tuning=tuning,
            force=True,
        )
        for checkpoint in trained.folder.glob("checkpoint-*.npz"):
            checkpoint.unlink()  # tens of megabytes each
        self._curves.append(trained.curves.assign(policy=label, case=case))
        self.curves.to_csv(self.out / "curves.csv", index=False)
        return choose_strategy(policy, weights=path)

    def judge(
        self, case: str, policies: Mapping[str, Strategy | str], settings: Mapping[str, object]
    ) -> None:
        print(f"Evaluating on {self.seeds} fresh seeds ({case})", file=sys.stderr, flush=True)
        point = {key: [value] for key, value in settings.items()}
        comparison = compare(self.scenario, policies, seeds=self.seeds, settings=point, jobs=self.jobs)
        if failures := comparison.failures:
            raise RuntimeError(f"a run failed: {failures[0]['error']}")
        self._runs.append(comparison.runs.assign(case=case))
        self.runs.to_csv(self.out / "runs.csv", index=False)

    @property
    def curves(self) -> pd.DataFrame:
        return pd.concat(self._curves, ignore_index=True)

    @property
    def runs(self) -> pd.DataFrame:
        return pd.concat(self._runs, ignore_index=True)

    def means(self, case: str, metrics: Sequence[str]) -> pd.DataFrame:
        """A row per policy, indexed by it."""
        runs = self.runs
        return runs[runs["case"] == case].groupby("policy", sort=False)[list(metrics)].mean()

    def sweep(
        self, cases: Mapping[Any, str], across: str, metric: str, title: str, order: Sequence[str]
    ) -> Any:
        """A line for each policy of `order`, over cases by their place on the axis."""
        runs = self.runs
        rows = [
            (value, policy, *interval(own[metric].tolist()))
            for value, case in cases.items()
            for policy, own in runs[runs["case"] == case].groupby("policy", sort=False)
            if policy in order
        ]
        frame = pd.DataFrame(rows, columns=[across, "policy", title, "low", "high"])
        return charts.curves(
            frame, across, title, "policy", "low", "high", zero=False, order=order, width=320
        )

    def convergence(self, case: str, order: Sequence[str]) -> Any:
        curves = self.curves.rename(columns={"episode": "Episode", "reward": REWARD})
        curves = curves[curves["policy"].isin(order)]
        return charts.curves(
            curves[curves["case"] == case], "Episode", REWARD, "policy", zero=False, order=order
        )


def change(ours: float, theirs: float) -> str:
    """Ours against theirs, as a share of the size of theirs."""
    return f"{(ours - theirs) / abs(theirs):+.1%}" if theirs else "undefined"
