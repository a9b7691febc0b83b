"""The testbed's own policy. docs/layerwise.md explains it and gives its figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import fsum

from controller.cluster import Cluster, NodeView
from controller.forecast import Outlook
from controller.policies._layerwise.load import Load, share
from controller.policies._layerwise.model import Blocks, Group, Lane, Pace
from controller.policies._layerwise.search import Plan, Search, first_plan
from controller.policy import Completion, Decision, Policy
from node_agent.machine import Order, Pull
from workloads.errors import InputError
from workloads.model import Node, Task

LEAST_BATCH = 16
"""Fewer tasks than this, arriving after the start, are placed one by one."""
MOST_GROUPS = 500
"""A batch of more groups is planned in slices."""
STEPS_PER_TASK = 150
LATER_STEPS_PER_TASK = 10
"""Only the first plan is made before a real run's clock starts; tasks wait for the later ones."""


@dataclass
class Layerwise(Policy):
    """Keeps an image's tasks together, improves the plan by local search, and pulls ahead (our own)."""

    steps: int = 30_000
    """The most steps of local search for one batch. 0 keeps the greedy plan."""
    pull_cost: float = 0.25
    """Online: the seconds of a task's waiting that it is worth to keep a link free for one second."""
    eviction: str = "knapsack"
    order: Order = "overtake"
    pull: Pull = "ahead"

    def setup(self, cluster: Cluster) -> None:
        if not isinstance(self.steps, int) or self.steps < 0:
            raise InputError(f"steps is {self.steps}; give a whole number from 0 up")
        if not 0 <= self.pull_cost <= 1e6:
            raise InputError(f"pull_cost is {self.pull_cost}; give a number from 0 to 1000000")
        links = fsum(node.bandwidth for node in cluster.nodes)
        throttle = min(1.0, (cluster.uplink or links) / links)
        self._loads = Outlook(lambda node: Load(node, cluster, node.bandwidth * throttle))
        self._first = True

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterator[Decision]:
        self._loads.refresh(ended)
        first, self._first = self._first, False
        batch = len(ready) >= (2 if first else LEAST_BATCH) and not cluster.splits_cpu
        together: dict[object, Group] = {}
        for task in ready:
            if not (nodes := cluster.capable(task)):
                yield task, None
            elif not batch:
                yield self._send(task, self.place(task, cluster), cluster)
            elif group := together.get((task.image, nodes)):
                group.tasks.append(task)
            else:
                together[task.image, nodes] = Group(task.image, [task], [node.index for node in nodes])
        groups = sorted(together.values(), key=lambda group: -len(group.tasks))
        steps = min(self.steps, len(ready) * (STEPS_PER_TASK if first else LATER_STEPS_PER_TASK))
        for at in range(0, len(groups), MOST_GROUPS):
            some = groups[at : at + MOST_GROUPS]
            plan = self._plan(some, steps * len(some) // len(groups), cluster)
            for node, tasks in zip(cluster.nodes, _deal(plan, some, cluster), strict=True):
                for task in tasks:
                    yield self._send(task, node, cluster)

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        """Online: the earliest start, with a charge for the link time that later tasks will miss."""

        def cost(node: NodeView) -> tuple[float, float]:
            load = self._loads[node]
            start, pull = load.start(task, cluster.now)
            return start + self.pull_cost * pull, load.work

        return min(cluster.capable(task), key=cost)

    def _send(self, task: Task, node: NodeView, cluster: Cluster) -> Decision:
        self._loads[node].add(task, task.duration, cluster.now)
        self._loads.placed(node)
        return task, node

    def _plan(self, groups: Sequence[Group], steps: int, cluster: Cluster) -> Plan:
        blocks = Blocks(groups)
        paces: list[dict[int, Pace]] = [{} for _ in cluster.nodes]
        for at, group in enumerate(groups):
            by_size: dict[object, Pace] = {}
            for index in group.nodes:
                node = cluster.nodes[index].spec
                size = node.cpu, node.memory, *node.resources.items()
                if size not in by_size:
                    by_size[size] = Pace.of(group, node)
                paces[index][at] = by_size[size]
        ahead = cluster.behaviour.pull == "ahead"
        lanes = [
            Lane(self._loads[node], paces[node.index], blocks, cluster.now, ahead) for node in cluster.nodes
        ]
        return Search(first_plan(groups, lanes, blocks), groups, lanes, blocks, self.rng).run(steps)


def _deal(plan: Plan, groups: Sequence[Group], cluster: Cluster) -> list[list[Task]]:
    """Each node's queue. A split group's lots get like mixes of small and large tasks, the small first."""
    turns: list[list[tuple[float, int]]] = [[] for _ in groups]
    for node, lots in enumerate(plan):
        for at, count in lots:
            turns[at] += [((turn + 0.5) / count, node) for turn in range(count)]
    dealt: dict[tuple[int, int], list[Task]] = {}
    for at, group in enumerate(groups):
        spec = cluster.nodes[group.nodes[0]].spec
        tasks = sorted(group.tasks, key=lambda task: task.duration * share(task, spec))
        for task, (_, node) in zip(tasks, sorted(turns[at]), strict=True):
            dealt.setdefault((node, at), []).append(task)
    return [
        [task for at, _ in lots for task in _interleave(dealt[node.index, at], node.spec)]
        for node, lots in zip(cluster.nodes, plan, strict=True)
    ]


def _interleave(tasks: Sequence[Task], node: Node) -> list[Task]:
    """Mixes tasks that need different counted resources, so that a GPU does not idle while others run."""
    clocks: dict[object, float] = {}
    due: dict[Task, float] = {}
    for task in tasks:
        needs = tuple(name for name, _ in task.resources)
        due[task] = clocks.get(needs, 0.0)
        clocks[needs] = due[task] + task.duration * share(task, node)
    return sorted(tasks, key=due.__getitem__)
