"""The nodes' free resources as arrays, so that asking where a task fits does not mean asking each node."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from node_agent.ledger import SLACK
from workloads.model import Service, Task, layer_sizes

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Room:
    """Each array has an entry per node. `touch` a node whenever its tasks change."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes, self._split = cluster.nodes, cluster.splits_cpu
        specs = [node.spec for node in cluster.nodes]
        self.cpu = np.array([spec.cpu for spec in specs], float)
        self.memory = np.array([spec.memory for spec in specs], float)
        self.free_cpu, self.free_memory = np.zeros(len(specs)), np.zeros(len(specs))
        """As of the last call of `fits` or `refresh`. A node that can take no task has -inf cores."""
        self._resources = {name: np.zeros(len(specs)) for spec in specs for name in spec.resources}
        self._cache = np.array([spec.cache for spec in specs])
        beside = [spec.cache - sum(layer_sizes(s.image for s in spec.services).values()) for spec in specs]
        self._beside_services = np.array(beside)
        self._size_limits = sorted({*beside, *(spec.cache for spec in specs)})
        self._stale = set(cluster.nodes)
        self._requests: dict[Service, tuple[Floats, Floats, set[NodeView]]] = {}

    def touch(self, node: NodeView) -> None:
        self._stale.add(node)

    def bulk(self, task: Task) -> int:
        """How many of the nodes' distinct cache sizes are too small for the task's image."""
        return bisect_left(self._size_limits, task.image.size)

    def refresh(self) -> None:
        for node in self._stale:
            index, cpu = node.index, node.free_cpu
            self.free_cpu[index] = cpu if node.up and (cpu > SLACK or not self._split) else -np.inf
            self.free_memory[index] = node.free_memory
            if self._resources:
                for name, amount in node.free_resources.items():
                    self._resources[name][index] = amount
        for _, _, stale in self._requests.values():
            stale |= self._stale
        self._stale.clear()

    def fits(self, task: Task) -> NDArray[np.bool_]:
        """`node.fits(task)` for every node, if the task is not pinned."""
        if self._stale:
            self.refresh()
        cpu, memory = self.demand(task)
        fits = (self.free_cpu >= cpu - SLACK) & (self.free_memory >= memory)
        for name, amount in task.resources:
            if amount:
                fits &= self._resources[name] * (1 + SLACK) >= amount - SLACK
        if (size := task.image.size) > self._size_limits[0]:
            fits &= self._cache >= size
            # Whether it fits beside the services' images depends on the layers that it shares with them.
            for index in (fits & (self._beside_services < size)).nonzero()[0]:
                fits[index] = self._nodes[index].fits(task)
        return fits

    def demand(self, task: Task) -> tuple[float, float] | tuple[Floats, Floats]:
        """The cores and bytes that the task would take: for a request, by node, after the load factor."""
        if (service := task.service) is None:
            return task.cpu, task.memory
        if service not in self._requests:
            count = len(self._nodes)
            self._requests[service] = np.zeros(count), np.zeros(count), set(self._nodes)
        cpu, memory, stale = self._requests[service]
        for node in stale:
            served = service in node.spec.services
            cpu[node.index], memory[node.index] = node.demand(task) if served else (np.inf, np.inf)
        stale.clear()
        return cpu, memory
