"""A policy that repeats decisions made elsewhere: in a measured run, or by someone else's simulator."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from controller.cluster import Cluster
from controller.policy import Completion, Placement, Policy
from controller.strategy import Strategy
from node_agent import events
from node_agent.player import INSTANT
from testbed.result import Result
from workloads.model import Task

HELD_SECONDS = 0.02
"""Real seconds. A task that was dispatched later than this after it was ready had been held back."""


@dataclass(frozen=True)
class Step:
    task: str
    node: str
    cpu: float | None = None
    after: str | None = None
    """The task whose end it waits for."""
    not_before: float = 0.0


class Replay(Policy):
    """Sends each task to its step's node, in the order of that node's steps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = {step.task: step for step in steps}
        self._queues: dict[str, deque[Step]] = {}
        for step in steps:
            self._queues.setdefault(step.node, deque()).append(step)
        self._held: dict[str, Task] = {}
        self._ended: set[str] = set()
        self._sent: set[str] = set()

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterator[Placement]:
        self._ended.update(completion.task.name for completion in ended)
        self._held.update((task.name, task) for task in ready)
        # Offered a second time: it was put off, or lost.
        for task in reversed(ready):
            if task.name in self._sent:
                self._queues[self._steps[task.name].node].appendleft(self._steps[task.name])
        for name, queue in self._queues.items():
            while queue and (step := queue[0]).task in self._held and cluster.node(name).up:
                if step.not_before > cluster.now + INSTANT:
                    self.wake_at = min(self.wake_at or math.inf, step.not_before)
                    break
                if step.after is not None and step.after not in self._ended:
                    break
                self._sent.add(queue.popleft().task)
                yield Placement(self._held.pop(step.task), cluster.node(name), step.cpu)


def replaying(steps: Sequence[Step], like: Strategy) -> Strategy:
    """The steps, on nodes that behave as under another strategy."""
    return replace(like, policy=Replay(steps), policy_name=f"replay of {like.policy_name}")


def decisions(result: Result) -> list[Step]:
    """A run's decisions. One that was held back is tied to what set it off, and not to the clock."""
    scenario, steps, last_ended = result.scenario, dict[str, Step](), None
    tasks = {task.name: task for task in scenario.tasks}
    ready = dict(zip(tasks, result.outcomes.ready, strict=True))
    for time, kind, node, task, _, detail in events.read(result.log):
        if kind == events.END:
            last_ended = task
        elif kind == events.DISPATCH:
            own_share = scenario.cpu_sharing == "quota" and detail != tasks[task].cpu
            step = Step(task, node, detail if own_share else None)
            if scenario.slot:
                step = replace(step, not_before=math.floor(time / scenario.slot + 1e-6) * scenario.slot)
            elif (time - ready[task]) * scenario.scale.time > HELD_SECONDS:
                step = replace(step, after=last_ended)
            steps.pop(task, None)
            steps[task] = step
    return list(steps.values())


def queues(result: Result) -> dict[str, list[str]]:
    """The tasks that each node was sent, in order: two runs made the same choices if these are equal."""
    sent: dict[str, list[str]] = {}
    for _, kind, node, task, _, _ in events.read(result.log):
        if kind == events.DISPATCH:
            sent.setdefault(node, []).append(task)
    return sent
