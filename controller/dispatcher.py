"""Releases tasks, asks for decisions, checks them, and handles lost nodes. It does no I/O.

A driver tells it the time and what has ended. `request` then yields the question for the policy, if one is
due, and `answer` resumes with the decisions: from a policy, or from anything else that can supply them.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from operator import attrgetter
from time import perf_counter
from typing import NoReturn

from controller.cluster import NodeView
from controller.policy import Completion, Decision, Policy
from controller.presence import Presence, obstacle
from controller.strategy import Strategy, blame
from node_agent import events
from node_agent.player import INSTANT
from workloads.errors import InputError
from workloads.model import Task
from workloads.scenario import Scenario

MAX_ATTEMPTS = 5
"""A task that has gone down with this many nodes has failed: it may be what brings them down."""

Request = tuple[Sequence[Task], Sequence[Completion]]
"""The tasks that became ready, and those that ended, since the last decision."""
Batches = list[tuple[int, list[Task]]]
"""The tasks to send, in queue order, by node index."""


class Dispatcher(Presence):
    def __init__(self, scenario: Scenario, strategy: Strategy, log: events.Log) -> None:
        super().__init__(scenario, strategy.behaviour, log)
        if scenario.sharing.objects or scenario.sharing.jobs:
            raise InputError(
                f"policy {strategy.policy_name} places tasks centrally, and only nodes that schedule "
                "themselves heed a scenario's jobs and objects; remove those, or use a cloudfit policy"
            )
        self.policy = strategy.fresh_policy(scenario.seed)
        self._name = f"policy {strategy.policy_name}"
        self._hears_ends = type(self.policy).decide is not Policy.decide
        self._unarrived = sorted(scenario.tasks, key=attrgetter("arrival"))[::-1]
        self._next_arrival = self._unarrived[-1].arrival if self._unarrived else math.inf
        self._children: dict[str, list[Task]] = {}
        self._awaited: dict[str, int] = {}  # a child's parents that are not done, and its own arrival
        for task in scenario.tasks:
            if task.after:
                self._awaited[task.name] = len(task.after) + 1
                for parent in task.after:
                    self._children.setdefault(parent, []).append(task)
        self._ready: list[Task] = []
        self._ended: list[Completion] = []
        self._deferred: list[Task] = []
        self._offered: dict[str, Task] = {}
        self._parked: list[Task] = []  # for a node that is expected back
        self._originals: dict[str, Task] = {}
        self._wakes: list[float] = []
        self._in_flight = 0
        self._decided_at = -math.inf
        self._news_since = 0.0  # when the first of `_ready` and `_ended` came in
        self._set_up = False

    @property
    def over(self) -> bool:
        """Whether nothing more can happen."""
        if self._in_flight or self._unarrived or self._parked:
            return False
        if self._offered and len(self.cluster._up) < len(self.cluster._nodes):
            if any(map(self._awaits_a_node, self._offered.values())):
                return False
            if not any(map(self.cluster.hosts, self._offered.values())):
                return True
        return not (self._ready or (self._offered and (self._ended or self._wakes)))

    @property
    def next_time(self) -> float:
        """When `request` must be called next, if nothing ends before."""
        due = self._next_arrival
        if self._wakes and self._wakes[0] < due:
            due = self._wakes[0]
        if slot := self._scenario.slot:
            if self._ready or self._ended:
                due = min(due, self._news_since)
            if due < math.inf:
                due = max(math.ceil(due / slot - 1e-6) * slot, self._decided_at + slot)
                due = round(round(due / slot) * slot, 9)
        return due

    def request(self, now: float) -> Request | None:
        """Moves on to `now`. Returns the question for the policy, if a decision is due."""
        cluster, slot = self.cluster, self._scenario.slot
        moment = now + INSTANT
        if slot:
            if moment < self.next_time:
                return None
            # A real clock is read a little late; what arrived since the boundary belongs to the next slot.
            self._decided_at = math.floor(now / slot + 1e-6) * slot
            moment = self._decided_at + slot * 1e-6
        cluster._now = now
        unarrived = self._unarrived
        while self._next_arrival <= moment:
            task = unarrived.pop()
            self._next_arrival = unarrived[-1].arrival if unarrived else math.inf
            if task.after:
                self._await_less(now, task)
            else:
                self._release(now, task)
        woken = False
        while self._wakes and self._wakes[0] <= moment:
            heappop(self._wakes)
            woken = True
        if not (self._ready or self._ended or woken):
            return None
        ready, ended, self._ready, self._ended = self._ready, self._ended, [], []
        if self._deferred:
            ready, self._deferred = self._deferred + ready, []
        return ready, ended

    def decide(self, request: Request) -> Batches:
        """Answers the request with the run's policy."""
        began, policy = perf_counter(), self.policy
        try:
            if not self._set_up:
                self._set_up = True
                policy.setup(self.cluster)
            policy.wake_at = None
            batches = self.answer(policy.decide(request[0], request[1], self.cluster) or ())
        except Exception as error:
            raise blame(self._name, error) from error
        if (wake_at := policy.wake_at) is not None:
            if not self.cluster._now + INSTANT < wake_at < math.inf:
                raise InputError(f"{self._name}: wake_at is {wake_at}, not after now ({self.cluster._now})")
            heappush(self._wakes, wake_at)
        self.plan_seconds += perf_counter() - began
        return batches

    def answer(self, decisions: Iterable[Decision]) -> Batches:
        """Takes all of a request's decisions."""
        chosen: list[NodeView] = []
        for decision in decisions:
            if (node := self.take(*decision)) is not None and len(node._placed) == 1:
                chosen.append(node)
        return self.commit(chosen)

    def take(self, task: Task, node: NodeView | None, cpu: float | None = None) -> NodeView | None:
        """Checks one decision and shows it in the cluster. Nothing is sent until `commit`."""
        if type(task) is not Task or self._offered.get(task.name) is not task:
            name = getattr(task, "name", task)
            raise InputError(f'"{name}" is not a task that waits to be placed; was it placed twice?')
        if node is None:
            self._deferred.append(task)
            self._log += (self.cluster._now, events.DEFER, None, task.name, task.attempt, None)
            return None
        if type(node) is not NodeView or node._cluster is not self.cluster:
            raise InputError(f'chose {node!r} for task "{task.name}"; choose from cluster.capable(task)')
        if cpu is not None:
            if not 0 < cpu < math.inf:
                raise InputError(f'gave task "{task.name}" {cpu} cores; give it more than 0')
            task = _with_cpu(task, cpu)
        if not node._hosts(task):
            _refuse(task, node)
        if self.cluster._split and not node.fits(task):
            return self.take(self._offered[task.name], None)
        del self._offered[task.name]
        node._add(task)
        node._placed.append(task)
        return node

    def commit(self, nodes: Iterable[NodeView]) -> Batches:
        """Closes a decision that placed tasks on these nodes."""
        batches, now, scenario = [], self.cluster._now, self._scenario
        for node in nodes:
            tasks, node._placed = node._placed, []
            if self.cluster._split or scenario.radio:
                tasks = self._share(node, tasks)
            for task in tasks:
                self._log += (now, events.DISPATCH, node._node.name, task.name, task.attempt, task.cpu)
            self._in_flight += len(tasks)
            batches.append((node._index, tasks))
        if self._deferred:
            self._deferred = [task for task in dict.fromkeys(self._deferred) if task.name in self._offered]
            if scenario.slot and self._deferred and (self._in_flight or self._unarrived):
                heappush(self._wakes, now + scenario.slot / 2)
        return batches

    def ended(self, now: float, index: int, name: str, status: str) -> None:
        """The task of this name has ended on the node of this index."""
        if not (self._ready or self._ended):
            self._news_since = now
        node = self.cluster._nodes[index]
        task = node._remove(name)
        self._in_flight -= 1
        self.finished += 1
        if self._hears_ends or self._deferred:
            self._ended.append(Completion(task, node, status))
        if self._children and status == "done":
            for child in self._children.pop(name, ()):
                self._await_less(now, child)

    def lost(self, now: float, index: int, expected: bool = False) -> None:
        """Its tasks become ready again, as new attempts."""
        node = self.cluster._nodes[index]
        tasks = node.tasks
        super().lost(now, index, expected)
        self._review(now)
        self._originals = self._originals or {task.name: task for task in self._scenario.tasks}
        for task in tasks:
            self._in_flight -= 1
            self._ended.append(Completion(task, node, "lost"))
            if task.attempt < MAX_ATTEMPTS:
                self._release(now, replace(self._originals[task.name], attempt=task.attempt + 1))
            else:
                self._reject(now, task, f"it was lost with its node {MAX_ATTEMPTS} times")

    def back(self, now: float, index: int) -> None:
        super().back(now, index)
        self._review(now)
        if self._offered:
            # A policy that holds tasks back must hear of the new room.
            heappush(self._wakes, now)

    def given_up(self, now: float, index: int) -> None:
        super().given_up(now, index)
        self._review(now)

    def stop(self, now: float, why: str | None = None) -> None:
        if why is None:
            for task in [task for task in self._offered.values() if not self.cluster.hosts(task)]:
                self._reject(now, self._offered.pop(task.name), self._why_no_host(task))
        if why is None and self.finished < len(self._scenario.tasks):
            held = len(self._offered)
            why = f"the policy never placed {held} ready tasks" if held else "a parent task was not done"
        super().stop(now, why)

    def _await_less(self, now: float, task: Task) -> None:
        self._awaited[task.name] -= 1
        if not self._awaited[task.name]:
            self._log += (now, events.READY, None, task.name, task.attempt, None)
            self._release(now, task)

    def _release(self, now: float, task: Task) -> None:
        if self.cluster.hosts(task):
            self._ready.append(task)
            self._offered[task.name] = task
        elif self._awaits_a_node(task):
            self._parked.append(task)
        else:
            self._reject(now, task, self._why_no_host(task))

    def _awaits_a_node(self, task: Task) -> bool:
        return any(node._could_host(task) for node in self._expected)

    def _review(self, now: float) -> None:
        """Nodes have gone or come. A task is offered only while a live node can run it."""
        if not (self._ready or self._ended):
            self._news_since = now
        stranded = [task for task in (*self._deferred, *self._ready) if not self.cluster.hosts(task)]
        for task in stranded:
            del self._offered[task.name]
        self._deferred = [task for task in self._deferred if task.name in self._offered]
        self._ready = [task for task in self._ready if task.name in self._offered]
        parked, self._parked = self._parked, []
        for task in (*parked, *stranded):
            self._release(now, task)

    def _share(self, node: NodeView, tasks: list[Task]) -> list[Task]:
        """Gives the tasks of one decision their parts of the node's free CPU and of its radio channel."""
        scenario, shared = self._scenario, []
        for task in tasks:
            node._remove(task.name)
        free = node._ledger.cpu
        for task in tasks:
            if scenario.cpu_sharing != "quota":
                task = _with_cpu(task, free / len(tasks))
                free -= task.cpu if scenario.cpu_sharing == "split-remainder" else 0
            if scenario.radio and task.input:
                task = replace(task, input_rate=scenario.radio.rate(task, node.spec, len(tasks)))
            node._add(task)
            shared.append(task)
        return shared


def _with_cpu(task: Task, cpu: float) -> Task:
    return replace(task, cpu=cpu, duration=task.duration if task.work is None else task.work / cpu)


def _refuse(task: Task, node: NodeView) -> NoReturn:
    raise InputError(
        f'chose node "{node.name}" for task "{task.name}", but {obstacle(task, node)}; '
        "choose from cluster.capable(task)"
    )
