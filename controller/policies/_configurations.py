"""The frame of Guo, Guan, Chen, Ji and Peng, "Delay-Optimal Scheduling of VMs in a Queueing Cloud Computing
System with Heterogeneous Workloads" (IEEE TSC 2022): a queue per type of job, and at each decision a
configuration, which says how many jobs of each type run.

The paper has one pool. Here the queues are shared, and the nodes choose in order.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from controller.policies._backlog import Queue
from controller.policies._holding import Holding, within
from controller.policies._room import Floats
from controller.policy import Decision
from node_agent.ledger import SLACK

# The choice is a knapsack in several dimensions. It is exact up to both limits, and greedy past either.
MAX_FITTING_TYPES = 8
MAX_CONFIGURATIONS = 2000

Vector = tuple[float, ...]
"""Cores, bytes of memory, and then the node's counted resources."""
Counts = NDArray[np.int16]


@lru_cache(maxsize=256)
def configurations(
    free: Vector, demands: tuple[Vector, ...], waiting: tuple[int, ...]
) -> tuple[Counts, Floats] | None:
    """Every count of jobs by type that can start, in lexicographic order, and the resources that it leaves.

    None if there are more than MAX_CONFIGURATIONS.
    """
    counts, left = np.zeros((1, len(demands)), np.int16), np.array([free], float)
    for column, (demand, jobs) in enumerate(zip(map(np.array, demands), waiting, strict=True)):
        used = demand > 0
        most = ((left[:, used] + SLACK) / demand[used]).min(axis=1, initial=jobs)
        choices = np.maximum(most, 0).astype(int) + 1
        if (total := choices.sum()) > MAX_CONFIGURATIONS:
            return None
        rows = np.arange(len(left)).repeat(choices)
        added = np.arange(total) - (choices.cumsum() - choices)[rows]
        counts, left = counts[rows], left[rows] - added[:, None] * demand
        counts[:, column] = added
    return counts, left


class ConfigurationPolicy(Holding):
    """Override `best` and `greedy_rank`."""

    def best(self, counts: Counts, left: Floats, waiting: Sequence[int], capacity: Vector) -> int:
        """The row of the configuration to take; among equals the first. See `configurations`."""
        raise NotImplementedError

    def greedy_rank(self, waiting: int, share: float) -> float:
        """Past the limits, types start in ascending rank. A job takes `share` of its scarcest resource."""
        raise NotImplementedError

    def release(self, freed: Sequence[NodeView], cluster: Cluster) -> Iterator[Decision]:
        backlog, due = self.backlog, {node.index for node in freed}
        while due or backlog.fresh:
            fresh, backlog.fresh = backlog.fresh, {}
            due.update([cluster.node(q.head.node).index for q in fresh if q.head.node is not None])
            anywhere = [queue for queue in fresh if queue.head.node is None]
            for index in self._turns(due, anywhere, len(cluster.nodes)):
                yield from self._fill(cluster.nodes[index])
            due = set()

    def _turns(self, due: set[int], fresh: list[Queue], nodes: int) -> Iterator[int]:
        """In order, the nodes that are due and those where a fresh head, while it waits, would fit."""
        if not fresh or len(due) == nodes or nodes == 1:
            yield from range(nodes) if fresh else sorted(due)
            return
        masks = {queue: self.room.fits(queue.head) for queue in fresh}
        reasons = np.zeros(nodes + 1, np.int32)
        reasons[[*due, nodes]] = 1
        for mask in masks.values():
            reasons[:nodes] += mask
        index = -1
        while self.backlog and (index := index + 1 + int((reasons[index + 1 :] > 0).argmax())) < nodes:
            yield index
            for queue in [queue for queue in masks if not queue.entries or queue in self.backlog.fresh]:
                reasons[:nodes] -= masks.pop(queue)

    def _fill(self, node: NodeView) -> Iterator[Decision]:
        """Starts the best configuration, and then whatever else fits."""
        waiting = self.backlog.queues() + self.backlog.queues(node.name)
        queues = [
            queue for queue in within(waiting, node.free_cpu, node.free_memory) if node.fits(queue.head)
        ]
        if len(queues) > 1:
            capacity = (node.cpu, node.memory, *node.spec.resources.values())
            demands = {queue: _demand(node, queue) for queue in queues}
            # Largest first, which is the paper's order of types: ties then go to the smaller jobs.
            queues.sort(key=demands.__getitem__, reverse=True)
            for queue, count in zip(queues, self._search(node, queues, demands, capacity), strict=False):
                # Jobs that share a queue may differ, and a request's demand grows with each one before it.
                while count and node.fits(queue.head):
                    yield self.send(queue, node)
                    count -= 1
            queues = [queue for queue in queues if queue.entries and node.fits(queue.head)]
            queues.sort(key=lambda queue: self.greedy_rank(len(queue), _share(demands[queue], capacity)))
        for queue in queues:
            while queue.entries and node.fits(queue.head):
                yield self.send(queue, node)

    def _search(
        self, node: NodeView, queues: list[Queue], demands: dict[Queue, Vector], capacity: Vector
    ) -> list[int]:
        """How many jobs to start from each queue; nothing, if there are too many ways."""
        if len(queues) > MAX_FITTING_TYPES:
            return []
        free = (node.free_cpu, node.free_memory, *node.free_resources.values())
        waiting = [len(queue) for queue in queues]
        # A long queue offers no more choices than a short one that fills the node, so both share an answer.
        bounds = [
            min(jobs, int(1 / max(_share(demands[queue], capacity), SLACK)) + 1)
            for queue, jobs in zip(queues, waiting, strict=True)
        ]
        found = configurations(free, tuple([demands[queue] for queue in queues]), tuple(bounds))
        if found is None:
            return []
        counts: list[int] = found[0][self.best(*found, waiting, capacity)].tolist()
        return counts


def _demand(node: NodeView, queue: Queue) -> Vector:
    asked = dict(queue.head.resources)
    return (*node.demand(queue.head), *[asked.get(name, 0) for name in node.spec.resources])


def _share(demand: Vector, capacity: Vector) -> float:
    return max([amount / whole for amount, whole in zip(demand, capacity, strict=True) if whole])
