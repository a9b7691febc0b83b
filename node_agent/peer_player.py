"""Plays nodes that schedule themselves. Their announcements take no time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop
from typing import Any, Final

from node_agent import errands, events
from node_agent.errands import Errand, Move
from node_agent.faulty_player import FaultyPlayer
from node_agent.machine import NodeMachine
from node_agent.peer import Charter, Peer
from node_agent.player import INSTANT, Chooser, Costs
from node_agent.uplink import Uplink
from workloads import faults
from workloads.faults import Fault
from workloads.model import Task

_CALL: Final = "call"


@dataclass(eq=False)
class _Trip:
    """An errand under way."""

    index: int
    task: Task
    errand: Errand
    then: Callable[[], None]
    move: Move | None = None
    began: float = 0.0


class PeerPlayer(FaultyPlayer):
    """Its log has every node's events at once, and attempts unnumbered: the caller plays the controller."""

    def __init__(
        self,
        machines: list[NodeMachine],
        charter: Charter,
        tasks: Sequence[Task],
        steps: Sequence[Fault],
        costs: Sequence[Costs] | None,
        uplink: float | None,
        choose: Chooser,
    ) -> None:
        super().__init__(machines, [], costs, uplink, choose)
        self._charter, self._tasks, self._last_return = charter, tasks, errands.last_return(steps)
        self._peers = {index: Peer(machine, charter, tasks, 0.0) for index, machine in enumerate(machines)}
        self._losses: list[tuple[str, Mapping[str, str]]] = []
        self._stirred = dict.fromkeys(self._peers)
        self._wakes = [math.inf] * len(machines)
        self._taken: dict[tuple[int, str], Task] = {}
        self._written: set[Task] = set()
        self._sending = [Uplink[_Trip](machine.node.bandwidth) for machine in machines]

    @property
    def next_time(self) -> float:
        assert self._uplink is not None
        return math.inf if self.idle else min(self._first_timer(), self._uplink.next_end)

    def play(self, until: float) -> None:
        """Plays all that is due by then. Nothing may be due earlier."""
        assert self._uplink is not None
        while min(self._first_timer(), self._uplink.next_end) <= until + INSTANT:
            self.step()
        self.now = max(self.now, until)

    def decide(self) -> None:
        """Lets the nodes choose in turn, each knowing of the choices before its own."""
        while self._stirred:
            del self._stirred[index := min(self._stirred)]
            if (peer := self._peers.get(index)) is None:
                continue
            told = len(peer.news)
            if tasks := peer.choose(self.now):
                for task in tasks:
                    self._taken[index, task.name] = task
                    self.log += (self.now, events.DISPATCH, peer.name, task.name, task.attempt, task.cpu)
                self._carry_out(index, self.machines[index].assign(self.now, tasks))
            if len(peer.news) > told:
                self._spread(index)
            if self.now + INSTANT < peer.next_time != self._wakes[index] and peer.next_time < math.inf:
                self._wakes[index] = peer.next_time
                self._at(peer.next_time, _CALL, index, None, partial(self._stirred.setdefault, index))

    def apply(self, step: Fault) -> list[str]:
        super().apply(step)
        if step.node is None:
            return []
        index = self.indices[step.node]
        if step.kind in faults.GOES:
            del self._peers[index]
            self._wakes[index] = math.inf
        elif step.kind in faults.COMES:
            self._peers[index] = Peer(self.machines[index], self._charter, self._tasks, self.now)
        elif step.kind == faults.PARTITION and step.value > self._charter.lost_after:
            self._at(self.now + self._charter.lost_after, _CALL, index, None, partial(self._miss, index))
        if step.kind in (*faults.GOES, faults.PARTITION):
            self._break_off(index)
        elif step.kind in (*faults.COMES, faults.HEAL):
            for other in self._peers:
                self._spread(other)
        if peer := self._peers.get(index):
            peer.set_background(self.now, self.loads[index])
            self._stirred[index] = None
        return []

    def lost(self, node: str, recorded: Mapping[str, str]) -> None:
        """The controller tells the nodes of a loss."""
        self._losses.append((node, recorded))
        for index in self._peers:
            self._hear_of_losses(index)

    def _first_timer(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def _in_touch(self, index: int) -> bool:
        return index in self._peers and index not in self.cut

    def _hear_of_losses(self, index: int) -> None:
        if self._in_touch(index):
            peer = self._peers[index]
            for loss in self._losses[peer.accounts.lives.total() :] if self._losses else ():
                peer.forget(*loss)
            self._stirred[index] = None

    def _spread(self, index: int) -> None:
        if not self._in_touch(index):
            return
        self._hear_of_losses(index)
        teller = self._peers[index]
        for other, peer in self._peers.items():
            if other != index and other not in self.cut:
                self._hear_of_losses(other)
                first = peer.accounts.heard[teller.name]
                peer.hear(teller.name, teller.accounts.lives[teller.name], first, teller.news[first:])

    def _miss(self, index: int) -> None:
        for other, peer in self._peers.items():
            if other != index:
                peer.miss(self._peers[index].name)
                self._peers[index].miss(peer.name)
            self._stirred[other] = None

    def _route(self, index: int, logged: int, reported: int) -> None:
        self.reports.clear()
        for _, kind, node, task, _, status in events.read(self.log, logged):
            if kind == events.END:
                index = self.indices[node]
                self._peers[index].ended(self.now, self._taken.pop((index, task)), status)
                self._stirred[index] = None
                self._spread(index)

    def _intercept(self, time: float, kind: str, index: int, task: Task, detail: Any) -> bool:
        if kind == _CALL:
            self.now = heappop(self._timers)[0]
            detail()
            return True
        if super()._intercept(time, kind, index, task, detail):
            return True
        if kind != events.END or not task.writes or task in self._written:
            return False
        self.now = heappop(self._timers)[0]
        self.running[task] = math.inf
        writing = errands.writing(self._peers[index], task)
        self._go_on(_Trip(index, task, writing, partial(self._end, index, task)))
        return True

    def _end(self, index: int, task: Task) -> None:
        self._written.add(task)
        self.running[task] = self.now
        self._at(self.now, events.END, index, task, None)

    def _start(self, index: int, task: Task) -> None:
        begin = partial(super()._start, index, task)
        if task.reads:
            reading = errands.reading(self._peers[index], task, lambda: self.now < self._last_return)
            trip = _Trip(index, task, reading, begin)
            # By a timer, since a failure calls the machine, whose actions are being carried out.
            self._at(self.now, _CALL, index, None, partial(self._go_on, trip))
        else:
            begin()

    def _go_on(self, trip: _Trip, worked: bool = False) -> None:
        """Ends the trip's move, and begins its next."""
        node = self.machines[trip.index].node
        if trip.move and worked:
            kind, name, peer = trip.move
            facts = trip.move.facts(self._peers[trip.index], self.now - trip.began)
            self.log += (self.now, kind, node.name, trip.task.name, trip.task.attempt, facts)
            if kind == events.WRITE:
                self._peers[self.indices[peer]].objects[name] = None
        try:
            trip.move, trip.began = trip.errand.send(worked) if trip.move else next(trip.errand), self.now
        except StopIteration as ending:
            return self._fail(trip, ending.value) if ending.value else trip.then()
        if trip.move.kind == errands.PAUSE:
            self._at(self.now + errands.RETRY_SECONDS, _CALL, trip.index, None, partial(self._go_on, trip))
        else:
            other = self.machines[self.indices[trip.move.peer]].node
            delay = 0.0 if other is node else node.latency + other.latency
            self._at(self.now + delay, _CALL, trip.index, None, partial(self._set_off, trip))

    def _fail(self, trip: _Trip, reason: str) -> None:
        machine, task = self.machines[trip.index], trip.task
        self.running.pop(task, None)
        self.log += (self.now, events.EXIT, machine.node.name, task.name, task.attempt, {"reason": reason})
        self.log += (self.now, events.END, machine.node.name, task.name, task.attempt, "failed")
        self._carry_out(trip.index, machine.ended(self.now, task))

    def _set_off(self, trip: _Trip) -> None:
        assert trip.move is not None
        kind, name, peer = trip.move
        other = self.indices[peer]
        if other == trip.index:
            return self._go_on(trip, True)
        reachable = self._in_touch(trip.index) and self._in_touch(other)
        if not reachable or (kind == events.READ and name not in self._peers[other].objects):
            return self._go_on(trip)
        sender = other if kind == events.READ else trip.index
        rate = min(self.machines[index].node.bandwidth for index in (trip.index, other))
        self._sending[sender].begin(self.now, self._charter.sharing.objects[name].size, rate, trip)
        self._watch(sender)

    def _watch(self, sender: int) -> None:
        if (end := self._sending[sender].next_end) < math.inf:
            self._at(end, _CALL, sender, None, partial(self._deliver, sender, end))

    def _deliver(self, sender: int, end: float) -> None:
        if self._sending[sender].next_end == end:
            trip = self._sending[sender].finish()
            self._watch(sender)
            self._go_on(trip, True)

    def _break_off(self, index: int) -> None:
        """Fails the transfers from and to a node."""
        name = self.machines[index].node.name

        def touches(trip: _Trip) -> bool:
            return trip.index == index or (trip.move is not None and trip.move.peer == name)

        for sender, sending in enumerate(self._sending):
            for _, trip in sending.withdraw(self.now, touches):
                if trip.index in self._peers:
                    self._at(self.now, _CALL, trip.index, None, partial(self._go_on, trip))
            self._watch(sender)
