"""ILR-SA: Wu et al., "Container Scheduling Strategy Based on Image Layer Reuse and Sequential Arrangement in
Mobile Edge Computing", IEEE Transactions on Mobile Computing, 2025.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controller.cluster import Cluster, NodeView
from controller.forecast import Forecast, Outlook, backlog_ends
from controller.policies._sequencing import sequence
from controller.policy import Completion, Decision, Policy
from workloads.errors import InputError
from workloads.model import Task


@dataclass
class IlrSa(Policy):
    """Places by forecast, orders each queue for layer reuse, and evicts by knapsack (Wu et al., 2025)."""

    alpha: float = 0.5
    """The objective is alpha × mean completion + (1 − alpha) × last completion."""
    eviction: str = "knapsack"
    """Phase 3."""

    def setup(self, cluster: Cluster) -> None:
        if not 0 <= self.alpha <= 1:
            raise InputError(f"alpha is {self.alpha}; give a weight from 0 to 1")
        self._queues = Outlook(lambda node: _Queue(node, cluster, self.rng.getrandbits(32)))

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterator[Decision]:
        self._queues.refresh(ended)
        for task, node, _ in ended:
            if queue := self._queues.peek(node):
                queue.remove(task)
        placed: dict[NodeView, list[Task]] = {}
        for task in ready:
            if nodes := cluster.capable(task):
                placed.setdefault(self._place(task, nodes, cluster.now), []).append(task)
            else:
                yield task, None
        for node, tasks in placed.items():
            for task in self.arrange(tasks):
                yield task, node

    def _place(self, task: Task, nodes: Sequence[NodeView], now: float) -> NodeView:
        """Phase 1: the node whose own objective is lowest with the task appended."""
        queues, alpha = self._queues, self.alpha
        hopes = []
        for node in nodes:
            queue = queues[node]
            hope = queue.objective(queue.forecast.earliest_start(now) + task.duration, alpha)
            hopes.append((hope, node.index, node))
        best, chosen, chosen_end = (math.inf, 0), nodes[0], 0.0
        for hope, index, node in sorted(hopes):
            # The nodes that are left cannot win even if the task starts there at once.
            if (hope, index) > best:
                break
            _, end = queues[node].forecast.probe(task, now)
            if (score := (queues[node].objective(end, alpha), index)) < best:
                best, chosen, chosen_end = score, node, end
        queues[chosen].append(task, now, chosen_end)
        queues.placed(chosen)
        return chosen

    def arrange(self, tasks: Sequence[Task]) -> Sequence[Task]:
        """Phase 2, over the tasks that this decision gave to one node."""
        return sequence(tasks, [math.isqrt(len(tasks))]) if len(tasks) > 1 else tasks


class _Queue:
    """A node's unfinished tasks as phase 1 foresees them: in the order placed, under random eviction."""

    def __init__(self, node: NodeView, cluster: Cluster, seed: int) -> None:
        self.forecast = Forecast(node, cluster, "random", seed)
        self._ends = backlog_ends(node, cluster, "random") if node.backlog else {}
        self._total, self._last = math.fsum(self._ends.values()), max(self._ends.values(), default=0.0)

    def objective(self, end: float, alpha: float) -> float:
        """With one more task, which ends at `end`."""
        return alpha * (self._total + end) / (len(self._ends) + 1) + (1 - alpha) * max(self._last, end)

    def append(self, task: Task, now: float, end: float) -> None:
        self.forecast.append(task, now)
        self._ends[task.name] = end
        self._total, self._last = self._total + end, max(self._last, end)

    def remove(self, task: Task) -> None:
        self._total -= self._ends.pop(task.name, 0.0)
