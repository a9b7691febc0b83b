"""What became of each task, read from the event log."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

from node_agent import events
from workloads.scenario import Scenario

STATUSES = ("done", "failed", "oom", "rejected", "unfinished")
_SUMMED = {events.PULL, events.PULLED, events.FETCH, events.FETCHED, events.READ, events.WRITE, events.LOST}


def self_scheduled(scenario: Scenario, log: events.Log) -> bool:
    """Whether the nodes chose their own tasks, so that several may have run one task at once."""
    return events.SUBMIT in log[1 : (len(scenario.nodes) + 1) * events.FIELDS : events.FIELDS]


def deciding_attempts(log: events.Log) -> dict[str, int]:
    """The attempt that gave each task its outcome, or else its last."""
    last, ended = {}, {}
    for _, kind, _, task, attempt, detail in events.read(log):
        if kind == events.DISPATCH:
            last[task] = attempt
        elif kind == events.END and detail != events.DUPLICATE:
            ended[task] = attempt
    return last | ended


class Outcomes:
    """Columns with an entry per task, in the scenario's order. A time that never came is NaN.

    Times and the node are those of the attempt that gave the outcome, or else of the last; transfers are
    summed over all attempts.
    """

    def __init__(self, scenario: Scenario, log: events.Log) -> None:
        self.scenario = scenario
        tasks, count = scenario.tasks, len(scenario.tasks)
        self.status = ["unfinished"] * count
        self.node: list[str | None] = [None] * count
        self.ready = array("d", [math.nan if task.after else task.arrival for task in tasks])
        self.dispatched, self.admitted, self.start, self.end, self.pull_end, self.cpu = (
            array("d", [math.nan]) * count for _ in range(6)
        )
        self.pull_seconds, self.input_seconds = (array("d", [0]) * count for _ in range(2))
        self.bytes_pulled, self.attempts = (array("q", [0]) * count for _ in range(2))
        self.reasons: dict[int, str] = {}
        self.exits: dict[int, dict[str, Any]] = {}
        """Measured runs: exit code, usage and output, by the task's place in the scenario."""
        self.deferrals = self.lost = 0
        self.runs: Counter[str] | None = Counter() if self_scheduled(scenario, log) else None
        """Where nodes schedule themselves: how often each task was started."""
        self.moves: dict[str, list[dict[str, Any]]] = {events.READ: [], events.WRITE: []}
        """The transfers of data objects."""
        self.last_time = 0.0
        """When the run stopped."""
        self.stop_reason: str | None = "the run was cut short"
        self._read(log)

    def _read(self, log: events.Log) -> None:
        places = {task.name: place for place, task in enumerate(self.scenario.tasks)}
        began: dict[tuple[str, str], float] = {}
        runs, deciding = self.runs, {} if self.runs is None else deciding_attempts(log)
        time = 0.0
        for time, kind, node, task, attempt, detail in events.read(log):
            if task is None:
                if kind == events.STOP:
                    self.stop_reason = detail
                continue
            at = places[task]
            if runs is not None and node is not None:
                if kind == events.START:
                    runs[task] += 1
                if attempt != deciding[task] and kind not in _SUMMED:
                    self.attempts[at] = max(self.attempts[at], attempt)
                    continue
            if kind == events.DISPATCH:
                self.node[at], self.dispatched[at], self.cpu[at], self.attempts[at] = (
                    node,
                    time,
                    detail,
                    attempt,
                )
            elif kind == events.ADMIT:
                self.admitted[at] = time
            elif kind == events.START:
                self.start[at] = time
            elif kind == events.END:
                self.end[at], self.status[at] = time, detail
            elif kind in (events.PULL, events.FETCH):
                began[task, node] = time
            elif kind == events.PULLED:
                self.pull_seconds[at] += time - began.pop((task, node))
                self.bytes_pulled[at] += detail or 0
                self.pull_end[at] = time
            elif kind == events.FETCHED:
                self.input_seconds[at] += time - began.pop((task, node))
            elif kind == events.READY:
                self.ready[at] = time
            elif kind == events.DEFER:
                self.deferrals += 1
            elif kind == events.REJECT:
                self.status[at], self.reasons[at], self.node[at] = "rejected", detail, None
            elif kind == events.EXIT:
                self.exits[at] = detail
                if detail.get("reason"):
                    self.reasons[at] = detail["reason"]
            elif kind == events.LOST:
                self.lost += 1
                if attempt == deciding.get(task, attempt):
                    self.admitted[at] = self.start[at] = self.pull_end[at] = math.nan
            elif kind in self.moves:
                self.moves[kind].append(detail)
        self.last_time = time

    def done(self) -> list[int]:
        """The places of the tasks that are done."""
        return [at for at, status in enumerate(self.status) if status == "done"]

    def columns(self) -> dict[str, Sequence[Any]]:
        """The columns of tasks.csv."""
        tasks = self.scenario.tasks

        def sparse(values: dict[int, Any]) -> list[Any]:
            return [values.get(at) for at in range(len(tasks))]

        columns: dict[str, Sequence[Any]] = {
            "task": [task.name for task in tasks],
            "image": [task.image.name for task in tasks],
            "node": self.node,
            "status": self.status,
            "arrival": [task.arrival for task in tasks],
            **{name: getattr(self, name) for name in ("start", "end", "pull_seconds", "bytes_pulled")},
            **{name: getattr(self, name) for name in ("ready", "dispatched", "admitted", "input_seconds")},
            **{name: getattr(self, name) for name in ("cpu", "attempts")},
            "reason": sparse(self.reasons),
        }
        if any(task.job for task in tasks):
            columns["job"] = [task.job for task in tasks]
        if self.exits:
            for name in ("exit_code", "cpu_seconds", "memory_peak", "output"):
                columns[name] = sparse({at: facts.get(name) for at, facts in self.exits.items()})
        return columns
