"""Plays nodes on a virtual clock: computes when the actions of their machines would end."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import heappop, heappush
from typing import Any, Final

from node_agent.events import ADMIT, END, EVICT, FETCH, FETCHED, PULL, PULLED, START, Log
from node_agent.machine import Action, NodeMachine
from node_agent.rules import CachedLayer
from node_agent.uplink import Uplink
from registry.pacing import latency_cost
from workloads.model import Task

INSTANT = 1e-9
"""Times this close are one moment, whatever the rounding of the sums that led to them."""

Chooser = Callable[[int, list[CachedLayer], int, float], list[str]]
"""A user's eviction rule: (node index, candidates, needed bytes, now) to victims."""

# What a timer does, beside the timers named after the event that they record.
_ASSIGN: Final = "assign"
SEND: Final = "send"
_RELEASE: Final = "release"
_REPORT: Final = "report"
COLLECT: Final = "collect"


@dataclass(frozen=True, slots=True)
class Costs:
    """What a real node adds to the ideal model, in seconds and bytes. The defaults are the ideal model."""

    dispatch: float = 0.0
    """From a decision until the node has the batch."""
    pull: float = 0.0
    """Per pull or input, beside its bytes."""
    layer: float = 0.0
    """Per layer of a pull. Requests overlap with transfers, so it counts only where the bytes take less."""
    least_layer: float = 0.0
    """The bytes to which a smaller layer is padded."""
    header: float = 0.0
    """The bytes of HTTP that come with each layer."""
    link_factor: float = 1.0
    """Time on the link, against bytes over bandwidth."""
    unpack_rate: float = math.inf
    """The most bytes per second that the node can take in."""
    start: float = 0.0
    """From the decision to start a container until it has begun."""
    start_gap: float = 0.0
    """The least time between two containers' starts on one node."""
    request: float = 0.0
    """From the decision to serve a request until the service has begun."""
    overrun: float = 0.0
    """How much longer a task lives than it was meant to."""
    cpu_speed: float = 1.0
    """Core-seconds that a burning task gets per core-second of quota."""
    stop: float = 0.0
    """From a task's end until its quota is free."""
    report: float = 0.0
    """From then until the controller knows."""


IDEAL = Costs()


@lru_cache(maxsize=8192)
def _shared(*layers: str) -> tuple[str, ...]:
    """The same layers are pulled and evicted again and again; one tuple serves all of those events."""
    return layers


class Player:
    """The simulator is one of these over all nodes; a policy's forecast is one over a single node."""

    __slots__ = (
        *("_choose", "_costs", "_last_starts", "_serial", "_timers", "_uplink"),
        *("log", "machines", "now", "reports", "running"),
    )

    def __init__(
        self,
        machines: Sequence[NodeMachine],
        log: Log,
        now: float = 0.0,
        costs: Sequence[Costs] | None = None,
        uplink: float | None = None,
        choose: Chooser | None = None,
    ) -> None:
        self.machines, self.log, self.now, self._choose = machines, log, now, choose
        self._costs = costs or [IDEAL] * len(machines)
        self._uplink: Uplink[tuple[str, int, Task, Any]] | None = Uplink(uplink) if uplink else None
        self._timers: list[tuple[float, int, str, int, Any, Any]] = []
        self._serial = 0
        self._last_starts = [-math.inf] * len(machines)
        self.running: dict[Task, float] = {}
        """When each running task will end."""
        self.reports: list[tuple[int, Task]] = []
        """Ended tasks that the controller has heard of, with their nodes. The caller empties it."""
        for index in range(len(machines)):
            self._keep_collecting(index)

    def copy(self) -> "Player":
        """An independent player in the same state, with an empty log. Forecasts have no uplink to copy."""
        assert self._uplink is None
        twin = Player.__new__(Player)
        twin.machines = [machine.copy() for machine in self.machines]
        twin.log, twin.reports, twin.running = [], [], self.running.copy()
        twin.now, twin._choose, twin._costs, twin._uplink = self.now, self._choose, self._costs, None
        twin._timers, twin._serial = self._timers.copy(), self._serial
        twin._last_starts = self._last_starts.copy()
        return twin

    def assign(self, index: int, tasks: Sequence[Task]) -> None:
        """Sends a batch to a node, now."""
        if delay := self._costs[index].dispatch:
            self._at(self.now + delay, _ASSIGN, index, None, tasks)
        else:
            self._carry_out(index, self.machines[index].assign(self.now, tasks))

    def advance(self, until: float) -> None:
        """Plays up to `until`, or only to the end of the first moment that brings a report."""
        timers, uplink = self._timers, self._uplink
        while True:
            due = timers[0][0] if timers else math.inf
            if uplink is not None and uplink.next_end < due:
                due = uplink.next_end
            if due > until + INSTANT or due == math.inf:
                if until > self.now:
                    self.now = until
                return
            self.step()
            if self.reports and until > self.now + INSTANT:
                until = self.now

    def step(self) -> None:
        """Plays the next timer. There must be one."""
        uplink = self._uplink
        if uplink is not None and (not self._timers or uplink.next_end < self._timers[0][0]):
            now = uplink.next_end
            kind, index, task, detail = uplink.finish()
        else:
            now, _, kind, index, task, detail = heappop(self._timers)
        self.now = now
        machine = self.machines[index]
        if kind == END or kind == _RELEASE:
            costs = self._costs[index]
            if kind == END:
                self.log += (now, END, machine.node.name, task.name, task.attempt, "done")
                del self.running[task]
                if costs.stop:
                    return self._at(now + costs.stop, _RELEASE, index, task, None)
            if costs.report:
                self._at(now + costs.report, _REPORT, index, task, None)
            else:
                self.reports.append((index, task))
            actions = machine.ended(now, task)
        elif kind == PULLED or kind == FETCHED:
            self.log += (now, kind, machine.node.name, task.name, task.attempt, detail)
            actions = machine.pulled(now) if kind == PULLED else machine.fetched(now, task)
        elif kind == START:
            return self._start(index, task)
        elif kind == _ASSIGN:
            actions = machine.assign(now, detail)
        elif kind == _REPORT:
            return self.reports.append((index, task))
        elif kind == SEND:
            assert uplink is not None
            return uplink.begin(now, *detail)
        else:
            self._at(now + detail, COLLECT, index, None, detail)
            actions = machine.collect(now)
        if actions:
            self._carry_out(index, actions)

    def _keep_collecting(self, index: int) -> None:
        if period := self.machines[index].rule.period:
            self._at((self.now // period + 1) * period, COLLECT, index, None, period)

    def _at(self, time: float, kind: str, index: int, task: Task | None, detail: object) -> None:
        self._serial += 1
        heappush(self._timers, (time, self._serial, kind, index, task, detail))

    def _carry_out(self, index: int, actions: list[Action]) -> None:
        now, log, machine = self.now, self.log, self.machines[index]
        node = machine.node.name
        for kind, task, detail in actions:
            if kind == ADMIT:
                log += (now, ADMIT, node, task.name, task.attempt, None)
            elif kind == START:
                costs = self._costs[index]
                if costs is IDEAL:
                    self._start(index, task)
                elif task.service is None:
                    begins = max(now + costs.start, self._last_starts[index] + costs.start_gap)
                    self._last_starts[index] = begins
                    self._at(begins, START, index, task, None)
                else:
                    self._at(now + costs.request, START, index, task, None)
            elif kind == PULL:
                layers = task.image.stack if len(detail) == len(task.image.stack) else _shared(*detail)
                log += (now, PULL, node, task.name, task.attempt, layers)
                self._transfer(index, task, PULLED, detail.values(), None)
            elif kind == EVICT:
                log += (now, EVICT, node, None, 0, _shared(*detail))
            elif kind == FETCH:
                log += (now, FETCH, node, task.name, task.attempt, None)
                self._transfer(index, task, FETCHED, (task.input,), task.input_rate)
            else:
                assert self._choose is not None
                actions += machine.answered(now, self._choose(index, detail[0], detail[1], now))

    def _start(self, index: int, task: Task) -> None:
        costs = self._costs[index]
        self.log += (self.now, START, self.machines[index].node.name, task.name, task.attempt, None)
        length = task.duration if task.work is None else task.duration / costs.cpu_speed
        self.running[task] = end = self.now + length + costs.overrun
        self._serial += 1
        heappush(self._timers, (end, self._serial, END, index, task, None))

    def _transfer(self, index: int, task: Task, done: str, blobs: Collection[int], own: float | None) -> None:
        """Sends blobs over the node's link, or over a channel with a rate of its `own`."""
        node, costs = self.machines[index].node, self._costs[index]
        size = sum(blobs)
        rate, sent, delay = own or node.bandwidth, float(size), 0.0
        if node.latency and not own:
            delay = latency_cost(node.latency, blobs, rate)
        if costs is not IDEAL:
            # A real input on a channel of its own is padded until its header is of no account.
            if not own:
                sent = sum(max(blob, costs.least_layer) + costs.header for blob in blobs)
            sent *= costs.link_factor
            rate = min(rate, costs.unpack_rate)
            delay += costs.pull + max(0.0, costs.layer * len(blobs) - sent / rate)
        if self._uplink is None or own:
            self._at(self.now + delay + sent / rate, done, index, task, size)
        else:
            self._at(self.now + delay, SEND, index, task, (sent, rate, (done, index, task, size)))
