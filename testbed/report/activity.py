"""What each node did and held over time, as intervals read from the event log."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from node_agent import events
from testbed.result import Result
from testbed.simulator import collector_paused
from workloads.model import layer_sizes

WAIT, PULL, INPUT, RUN, FAILED = PHASES = ("wait", "pull", "input", "run", "wasted run")
"""A run is wasted if it fails, is lost with its node, or duplicates another attempt."""
_ENTERS = {
    events.PULL: PULL,
    events.PULLED: WAIT,
    events.FETCH: INPUT,
    events.FETCHED: WAIT,
    events.START: RUN,
}
_SPAN = {"node": "int64", "begin": "float64", "end": "float64"}
Grid = NDArray[np.float64]


@dataclass(slots=True)
class _Attempt:
    serial: int
    task: str
    node: int
    cores: float
    since: float
    phase: str = WAIT
    admitted: float | None = None


@dataclass
class _Reader:
    """Follows the log, and appends an interval whenever one closes."""

    sizes: dict[str, int]
    places: dict[str, int]
    spans: list[tuple[Any, ...]] = field(default_factory=list)
    quotas: list[tuple[Any, ...]] = field(default_factory=list)
    stays: list[tuple[Any, ...]] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)
    downs: dict[int, float] = field(default_factory=dict)
    evicted: Counter[int] = field(default_factory=Counter)
    _open: dict[tuple[str, int], _Attempt] = field(default_factory=dict)
    _cached: dict[int, dict[str, float]] = field(default_factory=dict)
    _pulling: dict[int, tuple[str, ...]] = field(default_factory=dict)

    def read(self, log: events.Log, until: float) -> None:
        overtaken: set[str] = set()  # tasks that have ended, so that any attempt still running is in vain
        for serial, (time, kind, name, task, number, detail) in enumerate(events.read(log)):
            if (node := self.places.get(name)) is None:
                continue
            if kind == events.DISPATCH:
                self._open[task, number] = _Attempt(serial, task, node, detail, time)
            elif kind == events.CONTEXT:
                self.samples.append(detail | {"node": node, "time": time})
            elif kind in (events.WARM, events.PULL, events.PULLED, events.EVICT, events.DOWN):
                self._follow_cache(time, kind, node, detail)
            if (attempt := self._open.get((task, number))) is None:
                continue
            if kind == events.ADMIT:
                attempt.admitted = time
            elif kind in _ENTERS:
                self._leave_phase(attempt, time, detail if kind in (events.PULLED, events.FETCHED) else 0)
                attempt.phase = _ENTERS[kind]
            elif kind in (events.END, events.LOST):
                if attempt.phase == RUN and detail != "done":
                    attempt.phase = FAILED
                if kind == events.END:
                    overtaken.add(task)
                self._close(self._open.pop((task, number)), time)
        for attempt in self._open.values():
            if attempt.phase == RUN and attempt.task in overtaken:
                attempt.phase = FAILED
            self._close(attempt, until)
        for node, cached in self._cached.items():
            self._drop(node, list(cached), until)

    def _leave_phase(self, attempt: _Attempt, time: float, moved: int | None = 0) -> None:
        if time > attempt.since:
            facts = attempt.serial, attempt.task, attempt.phase, attempt.cores, moved or 0
            self.spans.append((attempt.node, attempt.since, time, *facts))
        attempt.since = time

    def _close(self, attempt: _Attempt, time: float) -> None:
        self._leave_phase(attempt, time)
        if attempt.admitted is not None:
            self.quotas.append((attempt.node, attempt.admitted, time, attempt.cores))

    def _follow_cache(self, time: float, kind: str, node: int, detail: Any) -> None:
        cached = self._cached.setdefault(node, {})
        if kind == events.WARM:
            cached |= dict.fromkeys(detail, time)
        elif kind == events.PULL:
            self._pulling[node] = detail
        elif kind == events.PULLED and detail is not None:
            cached |= dict.fromkeys(self._pulling.pop(node, ()), time)
        elif kind == events.EVICT:
            self.evicted[node] += sum(self.sizes[layer] for layer in detail)
            self._drop(node, detail, time)
        elif kind == events.DOWN:
            self.downs[node] = time
            self._drop(node, list(cached), time)

    def _drop(self, node: int, layers: list[str], time: float) -> None:
        cached = self._cached[node]
        self.stays += [(node, cached.pop(key), time, key, self.sizes[key]) for key in layers if key in cached]


def _frame(rows: list[tuple[Any, ...]], **kinds: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*_SPAN, *kinds]).astype(_SPAN | kinds)


class Activity:
    """Each frame has `node` (its place in the scenario), `begin` and `end`.

    What was still going on when the log stopped ends there.
    """

    def __init__(self, result: Result) -> None:
        scenario = self.scenario = result.scenario
        self.names = [node.name for node in scenario.nodes]
        self.until: float = max(result.log[:: events.FIELDS], default=0) or 1.0
        reader = _Reader(layer_sizes(scenario.images.values()), {n: at for at, n in enumerate(self.names)})
        with collector_paused():
            reader.read(result.log, self.until)
        self.spans = _frame(
            reader.spans, attempt="int64", task="object", phase="category", cores="float64", bytes="float64"
        )
        """The phases of every attempt, from its dispatch on. `bytes` are those of a finished transfer."""
        self.quotas = _frame(reader.quotas, cores="float64")
        self.stays = _frame(reader.stays, layer="object", bytes="float64")
        """A row per stay of a layer in a cache."""
        self.samples = pd.DataFrame(reader.samples)
        """Measured runs: each context event, with its `node` and `time`."""
        self.downs, self.evicted = reader.downs, reader.evicted

    def during(self, *phases: str) -> pd.DataFrame:
        return self.spans[self.spans["phase"].isin(phases)]

    def by_node(self, intervals: pd.DataFrame, weight: Any, bins: int, until: float | None = None) -> Grid:
        """`binned`, with a row per node."""
        return binned(intervals, intervals["node"], len(self.names), weight, until or self.until, bins)


def binned(intervals: pd.DataFrame, row: Any, rows: int, weight: Any, until: float, bins: int) -> Grid:
    """The exact mean, in each of equal steps from 0 to `until`, of the summed weights of open intervals."""
    changes, width = np.zeros(rows * (bins + 2)), bins + 2
    for edge, sign in (("begin", 1.0), ("end", -1.0)):
        at = np.clip(intervals[edge].to_numpy(float) * (bins / until), 0, bins)
        # An edge counts in part for its own step, and in full for all later ones.
        cell, late = np.asarray(row, int) * width + at.astype(int), at % 1
        change = sign * np.asarray(weight, float)
        changes += np.bincount(cell, change * (1 - late), len(changes))
        changes += np.bincount(cell + 1, change * late, len(changes))
    grid: Grid = changes.reshape(rows, width).cumsum(axis=1)[:, :bins]
    grid[grid < grid.max(initial=0) * 1e-9] = 0  # what rounding leaves of intervals that have closed
    return grid
