from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from controller.cluster import Cluster, NodeView
from controller.policies._backlog import Queue
from controller.policies._room import Floats
from controller.policies._ticks import TickPolicy
from controller.policy import Decision
from workloads.errors import InputError
from workloads.model import Task


@dataclass
class Tetris(TickPolicy):
    """Again and again places the pair of task and node with the largest product of demand and free room."""

    memory_unit: float = 1e9
    """The bytes that weigh as much as one core. The product is of raw amounts, not of shares."""

    def setup(self, cluster: Cluster) -> None:
        if self.memory_unit <= 0:
            raise InputError(f"memory_unit is {self.memory_unit}; give a number of bytes above zero")
        super().setup(cluster)

    def alignment(self, task: Task) -> Floats:
        """demand · free, by node. A request counts before its load factor."""
        cpu, memory = self.room.free_cpu.clip(0), self.room.free_memory
        product: Floats = cpu * task.cpu + memory * (task.memory / self.memory_unit**2)
        return product.round(9)

    def release(self, freed: Sequence[NodeView], cluster: Cluster) -> Iterator[Decision]:
        def offer(queue: Queue) -> tuple[float, int, int, int, Queue] | None:
            if not queue or not len(fitting := self.fitting(queue, freed, cluster)):
                return None
            scores = self.alignment(queue.head)[fitting]
            best = scores.argmax()
            return -float(scores[best]), queue.serial, int(fitting[best]), placed, queue

        placed = 0
        heap = [made for queue in self.candidates(freed, cluster) if (made := offer(queue))]
        heapify(heap)
        # A placement only lowers scores, so an offer needs renewing only when it comes to the top.
        while heap:
            _, _, index, made_at, queue = heappop(heap)
            if made_at == placed:
                yield self.send(queue, cluster.nodes[index])
                placed += 1
            if made := offer(queue):
                heappush(heap, made)
