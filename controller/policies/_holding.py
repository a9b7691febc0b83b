"""The bases of policies that send a task to a node only when it can start there, and hold it until then.

After a decision, no queue's head fits on any node. So the next need only try new heads everywhere, and
the others on the nodes that a task has left: its cost does not grow with the backlog.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush

import numpy as np

from controller.cluster import Cluster, NodeView
from controller.policies._backlog import Backlog, Queue
from controller.policies._room import Indices, Room
from controller.policy import Completion, Decision, Policy
from node_agent.ledger import SLACK
from workloads.model import Task

FEW_NODES = 8
"""Up to this many, asking each node is quicker than comparing arrays."""
_NOWHERE: Indices = np.zeros(0, np.intp)


class Holding(Policy):
    """Keeps `backlog` and `room` up to date. Override `release`."""

    _shortest_first = False

    def setup(self, cluster: Cluster) -> None:
        self.backlog, self.room = Backlog(self._shortest_first), Room(cluster)
        self._live = cluster.live
        self._stranded: list[Task] = []
        self._chosen: list[NodeView] = []

    def release(self, freed: Sequence[NodeView], cluster: Cluster) -> Iterator[Decision]:
        """Yields `self.send(queue, node)` until no head fits. Tasks have left the `freed` nodes."""
        raise NotImplementedError

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterable[Decision]:
        freed = list({completion.node: None for completion in ended})
        # Where CPU is split, the tasks of the last decision got their shares only after it.
        for node in freed + self._chosen if cluster.splits_cpu else freed:
            self.room.touch(node)
        self._chosen.clear()
        if self._live is not cluster.live:
            self._regroup(cluster)
        for task in ready:
            self.backlog.add(task, self.room.bulk(task))
        return self.release(freed, cluster) if self.backlog else ()

    def send(self, queue: Queue, node: NodeView) -> Decision:
        self.room.touch(node)
        self._chosen.append(node)
        return self.backlog.pop(queue), node

    def _regroup(self, cluster: Cluster) -> None:
        """Nodes have gone or come back. A task that none can run now must not block its queue."""
        self._live = cluster.live
        for node in cluster.nodes:
            self.room.touch(node)
        tasks, self._stranded = [*self._stranded, *self.backlog.drain()], []
        for task in tasks:
            if cluster.hosts(task):
                self.backlog.add(task, self.room.bulk(task))
            else:
                self._stranded.append(task)


def within(queues: Iterable[Queue], cpu: float, memory: float) -> list[Queue]:
    """Drops the queues whose head plainly needs more. A request's demand depends on the node, so it stays."""
    cpu += 2 * SLACK
    return [q for q in queues if ((head := q.head).cpu <= cpu and head.memory <= memory) or head.service]


class OldestFirst(Holding):
    """Again and again places the oldest task that fits somewhere. Override `choose`."""

    def choose(self, task: Task, fitting: Indices, cluster: Cluster) -> int:
        """One of `fitting`: the ascending indices of the nodes where the task fits. `room` is current."""
        raise NotImplementedError

    def release(self, freed: Sequence[NodeView], cluster: Cluster) -> Iterator[Decision]:
        heap = [(queue.serial, queue) for queue in self.candidates(freed, cluster)]
        heapify(heap)
        while heap:
            _, queue = heappop(heap)
            if len(fitting := self.fitting(queue, freed, cluster)):
                yield self.send(queue, cluster.nodes[self.choose(queue.head, fitting, cluster)])
                if queue:
                    heappush(heap, (queue.serial, queue))

    def candidates(self, freed: Sequence[NodeView], cluster: Cluster) -> list[Queue]:
        """The queues whose head may fit somewhere."""
        queues = self.backlog.fresh.copy()
        if freed:
            old = self.backlog.queues()
            for node in freed:
                old += self.backlog.queues(node.name)
            cpu, memory = max([node.free_cpu for node in freed]), max([node.free_memory for node in freed])
            queues.update(dict.fromkeys(within(old, cpu, memory)))
        return list(queues)

    def fitting(self, queue: Queue, freed: Sequence[NodeView], cluster: Cluster) -> Indices:
        """The nodes where the queue's head fits. With none, the queue is no longer fresh."""
        task, fresh = queue.head, self.backlog.fresh
        if task.node is not None or (queue not in fresh and len(freed) <= FEW_NODES):
            nodes = freed if task.node is None else [cluster.node(task.node)]
            fitting = _NOWHERE
            if indices := [node.index for node in nodes if node.fits(task)]:
                fitting = np.array(sorted(indices))
                self.room.refresh()
        else:
            fitting = self.room.fits(task).nonzero()[0]
        if not len(fitting):
            fresh.pop(queue, None)
        return fitting
