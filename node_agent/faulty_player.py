"""A player whose nodes and links suffer a scenario's faults. Runs without any use the plain, quicker one."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop
from typing import Any

from node_agent.events import END, Log
from node_agent.machine import NodeMachine
from node_agent.player import COLLECT, SEND, Chooser, Costs, Player
from workloads import faults
from workloads.faults import Fault
from workloads.model import Task


@dataclass
class _Held:
    """What waits on either side of a partition."""

    log: Log = field(default_factory=list)
    reports: list[tuple[int, Task]] = field(default_factory=list)
    batches: list[Sequence[Task]] = field(default_factory=list)


class FaultyPlayer(Player):
    def __init__(
        self,
        machines: list[NodeMachine],
        log: Log,
        costs: Sequence[Costs] | None,
        uplink: float | None,
        choose: Chooser,
    ) -> None:
        # Every transfer goes through the uplink, where its rate can change.
        super().__init__(machines, log, 0.0, costs, uplink or math.inf, choose)
        self._machines, self._fresh = machines, [machine.copy() for machine in machines]
        self.indices = {machine.node.name: index for index, machine in enumerate(machines)}
        self.loads = [0.0] * len(machines)
        self.rates = [machine.node.bandwidth for machine in machines]
        self.cut: dict[int, _Held] = {}
        self._registry_up = True
        self._stalled: defaultdict[int, list[tuple[float, Any]]] = defaultdict(list)
        self._slowdowns = [1.0] * len(machines)
        self._burning: list[dict[Task, None]] = [{} for _ in machines]
        self._unreported: list[dict[str, None]] = [{} for _ in machines]

    def apply(self, step: Fault) -> list[str]:
        """Takes a step of the timetable, now. A node that goes returns the ends that it had yet to report."""
        if step.node is None:
            self._registry_up = step.kind == faults.REGISTRY_UP
            self._relink(lambda _: True)
            return []
        index = self.indices[step.node]
        if step.kind in faults.GOES:
            return self._wipe(index)
        if step.kind in faults.COMES:
            self._keep_collecting(index)
        elif step.kind == faults.LOAD:
            self.loads[index] = step.value
            self._share_cpu(index)
        elif step.kind == faults.BANDWIDTH:
            self.rates[index] = step.value
        elif step.kind == faults.PARTITION:
            self.cut[index] = _Held()
        elif step.kind == faults.HEAL:
            held, marks = self.cut.pop(index), self._marks()
            self.log += held.log
            self.reports += held.reports
            self._route(index, *marks)
            for batch in held.batches:
                self.assign(index, batch)
        self._relink(lambda other: other == index)
        return []

    def assign(self, index: int, tasks: Sequence[Task]) -> None:
        if index in self.cut:
            self.cut[index].batches.append(tasks)
        else:
            super().assign(index, tasks)

    def step(self) -> None:
        assert self._uplink is not None
        marks = self._marks()
        if self._timers and self._timers[0][0] <= self._uplink.next_end:
            time, _, kind, index, task, detail = self._timers[0]
            if self._intercept(time, kind, index, task, detail):
                return self._route(index, *marks)
        else:
            index = self._uplink.next_transfer[1]
        super().step()
        self._route(index, *marks)

    def _intercept(self, time: float, kind: str, index: int, task: Task, detail: Any) -> bool:
        """Plays the first timer and returns True, or leaves it to the plain player."""
        if kind == SEND:
            self.now = heappop(self._timers)[0]
            self._send(detail[0], detail[2])
            return True
        if kind == END:
            if self.running.get(task) != time:
                heappop(self._timers)  # the task has been given another end since
                return True
            if task in self._burning[index]:
                self.now = time
                del self._burning[index][task]
                self._share_cpu(index)
        return False

    def _marks(self) -> tuple[int, int]:
        return len(self.log), len(self.reports)

    def _route(self, index: int, logged: int, reported: int) -> None:
        """Holds back what a node has said since these marks, if it is cut off."""
        if held := self.cut.get(index):
            held.log += self.log[logged:]
            held.reports += self.reports[reported:]
            del self.log[logged:], self.reports[reported:]
            return
        kinds, names = self.log[logged + 1 :: 6], self.log[logged + 3 :: 6]
        self._unreported[index].update((n, None) for kind, n in zip(kinds, names, strict=True) if kind == END)
        for _, task in self.reports[reported:]:
            del self._unreported[index][task.name]

    def _wipe(self, index: int) -> list[str]:
        assert self._uplink is not None
        for _, _, kind, owner, task, _ in self._timers:
            if owner == index and kind == END:
                self.running.pop(task, None)
        self._timers[:] = [timer for timer in self._timers if timer[3] != index]
        heapify(self._timers)
        self._uplink.withdraw(self.now, lambda transfer: transfer[1] == index)
        self._stalled.pop(index, None)
        self.cut.pop(index, None)
        self._machines[index], self._burning[index] = self._fresh[index].copy(), {}
        self._share_cpu(index)
        unreported, self._unreported[index] = list(self._unreported[index]), {}
        return unreported

    def _send(self, size: float, transfer: Any) -> None:
        assert self._uplink is not None
        index = transfer[1]
        if self._registry_up and index not in self.cut:
            rate = min(self.rates[index], self._costs[index].unpack_rate)
            self._uplink.begin(self.now, size, rate, transfer)
        else:
            self._stalled[index].append((size, transfer))

    def _relink(self, chosen: Callable[[int], bool]) -> None:
        """Lets the chosen nodes' transfers go on at the rate that holds now."""
        assert self._uplink is not None
        transfers = self._uplink.withdraw(self.now, lambda transfer: chosen(transfer[1]))
        for index in [index for index in self._stalled if chosen(index)]:
            transfers += self._stalled.pop(index)
        for size, transfer in transfers:
            self._send(size, transfer)

    def _start(self, index: int, task: Task) -> None:
        super()._start(index, task)
        if task.work:
            self._burning[index][task] = None
            if self.loads[index]:
                self._stretch(index, task, self._slowdowns[index])
                self._share_cpu(index)

    def _share_cpu(self, index: int) -> None:
        """A node that is asked for more cores than it has slows all that burn, in proportion."""
        slowdown, before = 1.0, self._slowdowns[index]
        if load := self.loads[index]:
            asked = load + math.fsum(task.cpu for task in self._burning[index])
            slowdown = max(1.0, asked / self.machines[index].node.cpu)
        if slowdown != before:
            self._slowdowns[index] = slowdown
            for task in self._burning[index]:
                self._stretch(index, task, slowdown / before)

    def _stretch(self, index: int, task: Task, factor: float) -> None:
        self.running[task] = end = self.now + (self.running[task] - self.now) * factor
        self._at(end, END, index, task, None)

    @property
    def idle(self) -> bool:
        """Whether no node has anything under way that time alone would bring to an end."""
        assert self._uplink is not None
        return self._uplink.next_end == math.inf and all(timer[2] == COLLECT for timer in self._timers)
