"""A real run whose tasks the controller places: the dispatcher on the wall clock."""

import math
from collections.abc import Callable

from controller.dispatcher import Batches, Dispatcher
from controller.real.conductor import Conductor, Plan
from node_agent import events
from node_agent.messages import Assign, Happened, Progress
from workloads import faults


class CentralConductor(Conductor[Dispatcher]):
    def __init__(self, plan: Plan, show: Callable[[Progress], None]) -> None:
        super().__init__(plan, show, faults.timetable(plan.scenario.faults, plan.scenario.lost_after))
        self._books = Dispatcher(plan.scenario, plan.strategy, self.log)
        self._sent: dict[str, tuple[int, int]] = {}  # each unfinished task's node and attempt
        self._planned: Batches = []

    def lose(self, index: int, expected: bool) -> None:
        for task in self._books.cluster.nodes[index].tasks:
            del self._sent[task.name]
            self._links.input_arrived(task.name)
        self._books.lost(self.now(), index, expected)

    def _plan_first(self) -> float:
        first = 0.0 if self._steps else min(self._books.next_time, self._scenario.horizon or math.inf)
        if request := self._books.request(first):
            self._planned = self._books.decide(request)
        return first

    def _over(self) -> bool:
        return self._books.over

    def _next_time(self) -> float:
        return self._books.next_time

    def _decide(self, now: float | None) -> None:
        if now is None:
            self._dispatch(self._planned)
        elif request := self._books.request(now):
            self._dispatch(self._books.decide(request))

    def _dispatch(self, batches: Batches) -> None:
        ports = self._links.open_lanes(batches)
        for index, tasks in batches:
            self._sent.update((task.name, (index, task.attempt)) for task in tasks)
            orders = [self._order(task, ports.get(task.name)) for task in tasks]
            self._crew.switchboard.send(self._crew.agents[index], Assign(orders))

    def _record(self, moment: float, index: int, event: Happened, detail: object) -> None:
        task, kind = event.task, event.kind
        # A node speaks only of the tasks that it was given.
        if kind not in events.OF_A_NODE or (
            task is not None and self._sent.get(task) != (index, event.attempt)
        ):
            return
        self.log += (moment, kind, self._scenario.nodes[index].name, task, event.attempt, detail)
        if kind == events.FETCHED and task:
            self._links.input_arrived(task)
        elif kind == events.END and task:
            del self._sent[task]
            self._books.ended(self.now(), index, task, event.detail)
