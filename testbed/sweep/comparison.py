"""A sweep's rows, and the intervals that derive from them."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from testbed.result import Result
from testbed.sweep import journal
from testbed.sweep.plan import Outcome, Run, points
from workloads.errors import InputError, closest
from workloads.tables import write_table

if TYPE_CHECKING:
    import pandas as pd

CONFIDENCE = 0.95
HIGHER_IS_BETTER = frozenset({"reuse", "reward", "utility", "on_time", "hosting_ratio", "done"})
_NOT_COLUMNS = ("format", "scenario", "policy", "seed", "scale")


def interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and Student's interval for it. What too few values cannot give is NaN."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return values[0] if values else math.nan, math.nan, math.nan
    mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
    half = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * error
    return mean, mean - half, mean + half


@dataclass(frozen=True, eq=False)
class Comparison:
    """The runs of a sweep. Those that failed have an `error` and no metrics."""

    info: dict[str, Any]
    """sweep.json: `scenario`, `clock`, `policies`, `seeds`, and the swept values by key in `settings`."""
    outcomes: Mapping[Run, Outcome] = field(repr=False)
    folder: Path | None = None

    @classmethod
    def load(cls, folder: str | Path) -> "Comparison":
        """Opens a sweep's directory, even of one that was cut short."""
        return cls(*journal.read(Path(folder)), Path(folder))

    @property
    def policies(self) -> list[str]:
        return list(self.info["policies"])

    @property
    def keys(self) -> list[str]:
        """The swept keys."""
        return list(self.info["settings"])

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row per run, by point, seed and policy, whatever the order in which they ended."""
        rows, grid = [], enumerate(points(self.info["settings"]))
        for (index, point), seed, policy in product(grid, self.info["seeds"], self.policies):
            if (outcome := self.outcomes.get(Run(index, seed, policy))) is not None:
                row = {"policy": policy, "seed": seed, **point}
                for name, value in outcome.items():
                    if name not in _NOT_COLUMNS:
                        row.setdefault(name, "; ".join(value) if isinstance(value, list) else value)
                rows.append(row)
        return rows

    @cached_property
    def columns(self) -> list[str]:
        names = dict.fromkeys(name for row in self.rows for name in row if name != "error")
        return [*(names or ["policy", "seed", *self.keys]), "error"]

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """runs.csv."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self.columns)

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The rows of the runs that failed."""
        return [row for row in self.rows if "error" in row]

    def first_result(self, policy: str) -> Result | None:
        """The policy's run at the first point and seed, if it was stored: a cluster's runs are not."""
        run = Run(0, self.info["seeds"][0], policy)
        if self.folder is None or "error" in self.outcomes.get(run, ["error"]):
            return None
        stored = self.folder / run.folder(self.policies)
        return Result.load(stored) if stored.is_dir() else None

    def means(self, metric: str = "act") -> "pd.DataFrame":
        """A row per point and policy: the swept keys, `policy`, `n`, `mean`, and its 95% `low` and `high`."""
        rows = [
            [*point.values(), policy, len(by_seed), *interval(list(by_seed.values()))]
            for point, values in self._by_point(metric)
            for policy, by_seed in values.items()
        ]
        return self._frame(rows, "n", "mean", "low", "high")

    def differences(self, metric: str = "act", baseline: str | None = None) -> "pd.DataFrame":
        """Each other policy less the baseline, seed by seed. By default that is each point's best policy.

        A row has the swept keys, `policy`, `baseline`, the `n` seeds that both finished, the mean
        `difference` with its 95% `low` and `high`, that mean `relative` to the baseline's, and whether
        it is `significant`: whether the interval leaves out zero.
        """
        if baseline is not None and baseline not in self.policies:
            raise InputError(f'the sweep has no policy "{baseline}"{closest(baseline, self.policies)}')
        rows = []
        for point, values in self._by_point(metric):
            base = baseline or _best(values, metric in HIGHER_IS_BETTER)
            for policy in (policy for policy in values if policy != base):
                seeds = [seed for seed in values[policy] if seed in values[base]]
                mean, low, high = interval([values[policy][seed] - values[base][seed] for seed in seeds])
                size = abs(statistics.fmean(values[base][seed] for seed in seeds)) if seeds else 0
                relative, sure = mean / size if size else math.nan, low > 0 or high < 0
                rows.append([*point.values(), policy, base, len(seeds), mean, low, high, relative, sure])
        return self._frame(rows, "baseline", "n", "difference", "low", "high", "relative", "significant")

    def write_runs(self, path: Path) -> None:
        draft = path.with_name(f".{path.name}.part")
        write_table(draft, self.columns, ([row.get(name) for name in self.columns] for row in self.rows))
        draft.replace(path)

    def _by_point(self, metric: str) -> Iterator[tuple[dict[str, Any], dict[str, dict[int, float]]]]:
        """Each point, with the metric's values by policy and seed."""
        if metric not in self.columns and len(self.failures) < len(self.rows):
            raise InputError(f'the runs have no metric "{metric}"{closest(metric, self.columns)}')
        for index, point in enumerate(points(self.info["settings"])):
            values: dict[str, dict[int, float]] = {policy: {} for policy in self.policies}
            for policy, seed in product(values, self.info["seeds"]):
                value = self.outcomes.get(Run(index, seed, policy), {}).get(metric)
                if isinstance(value, int | float) and math.isfinite(value):
                    values[policy][seed] = value
            yield point, values

    def _frame(self, rows: list[list[Any]], *columns: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(rows, columns=[*self.keys, "policy", *columns])


def _best(values: Mapping[str, Mapping[int, float]], highest: bool) -> str:
    """Judged on the seeds that all finished, if there are any: failing a hard seed must not win."""
    ran = {policy: by_seed for policy, by_seed in values.items() if by_seed}
    if not ran:
        return next(iter(values))
    common = set.intersection(*map(set, ran.values()))
    means = {policy: statistics.fmean(own[seed] for seed in common or own) for policy, own in ran.items()}
    return (max if highest else min)(means, key=means.__getitem__)
