"""The default scheduler's three scores that depend on resources and images, at equal weights."""

from dataclasses import dataclass

import numpy as np

from controller.cluster import Cluster
from controller.policies._holding import OldestFirst
from controller.policies._room import Floats, Indices
from workloads.errors import InputError
from workloads.model import Task

# ImageLocality's thresholds for a pod of one container.
LEAST_IMAGE, MOST_IMAGE = 23 * 2**20, 1000 * 2**20
BALANCES = ("classic", "change")


def least_allocated(requested: Floats, allocatable: Floats) -> Floats:
    """Both have a row for millicores and one for bytes, and a column per node."""
    cpu, memory = np.floor((allocatable - requested) * 100 / allocatable)
    score: Floats = np.floor((cpu + memory) / 2)
    return score


def balanced_allocation(requested: Floats, allocatable: Floats) -> Floats:
    cpu, memory = requested / allocatable
    score: Floats = np.floor((1 - np.abs(cpu - memory) / 2) * 100)
    return score


def image_locality(size: int, holders: int, nodes: int) -> int:
    """The score of a node that is one of the `holders` of the whole image."""
    spread = min(max(size * holders // nodes, LEAST_IMAGE), MOST_IMAGE)
    return 100 * (spread - LEAST_IMAGE) // (MOST_IMAGE - LEAST_IMAGE)


@dataclass
class Kubernetes(OldestFirst):
    """kube-scheduler's LeastAllocated + BalancedAllocation (classic) + ImageLocality, over all nodes."""

    balance: str = "classic"
    """`classic` scores a node's balance with the pod; `change`, as recent releases do, the difference."""

    eviction = "kubelet"

    def setup(self, cluster: Cluster) -> None:
        if self.balance not in BALANCES:
            raise InputError(f'balance is "{self.balance}"; use {" or ".join(BALANCES)}')
        super().setup(cluster)
        self._allocatable = np.array([np.maximum(1, np.rint(self.room.cpu * 1000)), self.room.memory])

    def choose(self, task: Task, fitting: Indices, cluster: Cluster) -> int:
        if len(fitting) == 1:
            return int(fitting[0])
        room, count = self.room, len(cluster.nodes)
        allocatable = self._allocatable.take(fitting, axis=1)

        def requested(cpu: float | Floats, memory: float | Floats) -> Floats:
            free = np.rint((room.free_cpu - cpu)[fitting] * 1000), (room.free_memory - memory)[fitting]
            amounts: Floats = allocatable - np.array(free)
            return amounts

        after = requested(*room.demand(task))
        scores = balanced_allocation(after, allocatable)
        if self.balance == "change":
            scores = 50 + np.floor((50 + scores - balanced_allocation(requested(0, 0), allocatable)) / 2)
        scores += least_allocated(after, allocatable)
        holders = cluster.holders(task.image)
        if locality := image_locality(task.image.size, holders.bit_count(), count):
            bits = np.frombuffer(holders.to_bytes(count // 8 + 1, "little"), np.uint8)
            scores += locality * np.unpackbits(bits, bitorder="little")[fitting]
        best = fitting[scores == scores.max()]
        return int(best[self.rng.randrange(len(best))])
