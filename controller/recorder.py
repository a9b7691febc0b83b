"""The controller's part where nodes schedule themselves: it numbers attempts and keeps one outcome a task."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from controller.presence import Presence
from node_agent import events
from node_agent.machine import Behaviour
from workloads.scenario import Scenario


class Recorder(Presence):
    def __init__(self, scenario: Scenario, behaviour: Behaviour, log: events.Log) -> None:
        super().__init__(scenario, behaviour, log)
        log += (0.0, events.SUBMIT, None, None, 0, None)
        self._tasks = {task.name: task for task in scenario.tasks}
        self._attempts: Counter[str] = Counter()
        self._outcomes: dict[str, str] = {}
        self._results: defaultdict[int, dict[str, str]] = defaultdict(dict)
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._awaited = {task.name: len(task.after) for task in scenario.tasks}
        self._ready_at = {task.name: task.arrival for task in scenario.tasks}
        for task in scenario.tasks:
            for parent in task.after:
                self._children[parent].append(task.name)

    @property
    def over(self) -> bool:
        return self.finished == len(self._tasks)

    def record(self, time: float, kind: str, index: int, name: str | None, detail: Any) -> None:
        """Takes a node's event. The first end to reach the controller is its task's outcome."""
        node, attempt = self.cluster._nodes[index], 0
        if kind == events.DISPATCH and name in self._tasks and name not in node._assigned:
            self._attempts[name] += 1
            node._add(replace(self._tasks[name], attempt=self._attempts[name], cpu=detail))
        if name is not None:
            if name not in node._assigned:
                return  # a node speaks only of the tasks that it has taken
            attempt = node._assigned[name].attempt
        if kind != events.END or name is None:
            self._log += (time, kind, node.name, name, attempt, detail)
            return
        node._remove(name)
        self._results[index][name] = detail
        self._log += (
            time,
            kind,
            node.name,
            name,
            attempt,
            events.DUPLICATE if name in self._outcomes else detail,
        )
        if name not in self._outcomes:
            self._outcomes[name] = detail
            self.finished += 1
        for child in self._children.pop(name, ()) if detail == "done" else ():
            self._awaited[child] -= 1
            self._ready_at[child] = max(self._ready_at[child], time)
            if not self._awaited[child]:
                self._log += (self._ready_at[child], events.READY, None, child, 1, None)

    def results_of(self, index: int) -> dict[str, str]:
        """What a node that was just lost had finished in this life."""
        return self._results.pop(index, {})

    def stop(self, now: float, why: str | None = None) -> None:
        """Without a reason, the nodes have nothing left that they can start."""
        for task in self._tasks.values() if why is None else ():
            if task.name not in self._outcomes and not self._awaited[task.name]:
                unmet = "no live node of its job's communities can run it and meets the job's requirements"
                self._reject(now, task, unmet if self.cluster.hosts(task) else self._why_no_host(task))
        if why is None and not self.over:
            why = "a parent task was not done"
        super().stop(now, why)
