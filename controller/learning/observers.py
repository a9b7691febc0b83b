"""What an agent is shown of a task and the cluster, as an array."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from controller.image_wait import image_wait
from workloads.model import Task

Observation = NDArray[np.float32]


class Observer:
    """Keeps a row of numbers for each node, so that a placement costs one row and not all of them."""

    shape: tuple[int, ...]
    kinds: NDArray[np.intp] | None = None
    """For an observation in raw units: equal numbers mark the entries that are to be standardised alike."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.rows = np.array([self.row(node) for node in cluster.nodes], np.float32)
        self.waiting = 0
        """Tasks of this decision that are still to be placed."""

    def row(self, node: NodeView) -> tuple[float, ...]:
        """What changes only between decisions, or when the node is given a task."""
        raise NotImplementedError

    def observe(self, task: Task) -> Observation:
        raise NotImplementedError

    def begin(self, waiting: int) -> None:
        """A decision about this many tasks begins."""
        self.waiting = waiting
        self.refresh(self.cluster.nodes)

    def placed(self, node: NodeView | None) -> None:
        """A task went to the node, or was put off."""
        self.waiting -= 1
        if node is not None:
            self.rows[node.index] = self.row(node)

    def refresh(self, nodes: Iterable[NodeView]) -> None:
        for node in nodes:
            self.rows[node.index] = self.row(node)

    def lacking(self, task: Task) -> list[NodeView]:
        """The nodes that do not have the task's whole image."""
        nodes, holders = self.cluster.nodes, self.cluster.holders(task.image)
        if holders.bit_count() == len(nodes):
            return []
        return [node for index, node in enumerate(nodes) if not holders >> index & 1]


def _kinds(nodes: int, *blocks: int, task: int) -> NDArray[np.intp]:
    """For blocks that each hold so many numbers per node, followed by the task's."""
    *starts, end = np.cumsum([0, *blocks])
    tiles = [start + np.tile(np.arange(width), nodes) for start, width in zip(starts, blocks, strict=True)]
    return np.concatenate([*tiles, end + np.arange(task)])


def _cache_room(node: NodeView) -> int:
    return node.cache - sum(node.layers.values())


class GruSacObserver(Observer):
    """The 7N + 6 numbers of GRU-SAC's authors' code.

    For each node, its free CPU, memory and cache, its bandwidth and its power. Then whether each lacks the
    image (2), has it coming (1) or has it (0); each one's wait for it; and six numbers of the task.

    Where CPU is split, free CPU is given as its reciprocal, the seconds that a core-second would take. In
    cores, a nearly full node, on which a task starves, looks too like a full one for a critic to tell.
    """

    _MOST_SECONDS = 5.0

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        count = len(cluster.nodes)
        self.shape, self.kinds = (7 * count + 6,), _kinds(count, 5, 1, 1, task=6)
        self._numbers = {image: number for number, image in enumerate(cluster.images.values())}

    def row(self, node: NodeView) -> tuple[float, ...]:
        spec, cpu = node.spec, node.free_cpu
        if cpu > 0 and self.cluster.splits_cpu:
            cpu = min(1 / cpu, self._MOST_SECONDS)
        return cpu, node.free_memory, _cache_room(node), spec.bandwidth, spec.compute_power

    def observe(self, task: Task) -> Observation:
        count, image, now = len(self.rows), task.image, self.cluster.now
        seen = np.zeros(self.shape, np.float32)
        seen[: 5 * count] = self.rows.ravel()
        for node in self.lacking(task):
            seen[5 * count + node.index] = 1 if image in node.images else 2
            seen[6 * count + node.index] = image_wait(node, image, now)
        work = task.cpu * task.duration if task.work is None else task.work
        seen[-6:] = image.size, self._numbers[image], task.memory, work, task.input, task.deadline or 0
        return seen


class OjtsObserver(Observer):
    """The 4(N + 1) numbers of OJTS's paper.

    For each node, its free CPU and memory, its requests and its batch tasks. Then the task's CPU, memory and
    duration, and a zero.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        count = len(cluster.nodes)
        self.shape, self.kinds = (4 * count + 4,), _kinds(count, 4, task=4)

    def row(self, node: NodeView) -> tuple[float, ...]:
        requests = node.requests
        return node.free_cpu, node.free_memory, requests, node.backlog - requests

    def observe(self, task: Task) -> Observation:
        own = task.cpu, task.memory, task.duration, 0
        return np.concatenate([self.rows.ravel(), own], dtype=np.float32)


class NodeObserver(Observer):
    """A row per node, of what the task would meet there. It has no units and names no image.

    Each entry is the inverse hyperbolic sine (a logarithm that takes zero and negative numbers) of a ratio.
    The first six are times, against the task's own length on an average node.
    """

    COLUMNS = (
        "wait for the image",
        "pull of the layer bytes that are neither cached nor coming",
        "transfer of the input",
        "run",
        "delay to the tasks that would share the CPU with it",
        "processor energy, as seconds by the scenario's time_weight",
        "free share of the CPU, below zero when tasks queue",
        "free share of the memory",
        "share of the CPU that the task asks for",
        "share of the memory that the task asks for",
        "share of the cache that its pull would evict",
        "cores, against an average node's",
        "tasks placed in this decision",
        "unfinished tasks",
        "tasks still to be placed in this decision, per node",
    )
    _LEAST_SECONDS = 1e-3
    _LEAST_CORES = 1e-3

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.shape = len(cluster.nodes), len(self.COLUMNS)
        specs = [node.spec for node in cluster.nodes]
        fixed = [(s.cpu, s.memory, max(s.cache, 1), s.bandwidth, s.compute_power) for s in specs]
        self._cpu, self._memory, self._cache, self._bandwidth, power = np.array(fixed, np.float32).T
        self._mean_cpu = float(self._cpu.mean())
        self._energy = power / self._cpu / max(cluster.time_weight, self._LEAST_SECONDS)

    def row(self, node: NodeView) -> tuple[float, ...]:
        placed = node.placed_now
        sharing = node.tasks[-placed:] if placed and self.cluster.splits_cpu else ()
        work = sum([task.work or 0.0 for task in sharing])
        return node.free_cpu, node.free_memory, _cache_room(node), placed, node.backlog, work

    def observe(self, task: Task) -> Observation:
        cluster, seen = self.cluster, np.zeros(self.shape[::-1], np.float32)
        free_cpu, free_memory, room, placed, backlog, placed_work = self.rows.T
        missing = np.zeros(len(self.rows), np.float32)
        for node in self.lacking(task):
            seen[0, node.index] = image_wait(node, task.image, cluster.now)
            missing[node.index] = node.missing_bytes(task.image, planned=True)
        seen[1] = missing / self._bandwidth
        if radio := cluster.radio:
            seen[2] = [task.input / radio.rate(task, node.spec, 1) for node in cluster.nodes] * (placed + 1)
        elif task.input:
            seen[2] = task.input / self._bandwidth
        seen[3] = length = task.duration
        if cluster.splits_cpu:
            cores = np.maximum(free_cpu, self._LEAST_CORES)
            seen[4] = placed_work / cores
            if task.work is not None:
                seen[3], length = task.work * (placed + 1) / cores, task.work / self._mean_cpu
        seen[5] = self._energy * (task.cpu * task.duration if task.work is None else task.work)
        seen[:6] /= max(length, self._LEAST_SECONDS)
        seen[6], seen[7] = free_cpu / self._cpu, free_memory / self._memory
        seen[8], seen[9] = task.cpu / self._cpu, task.memory / self._memory
        seen[10], seen[11] = np.maximum(missing - room, 0) / self._cache, self._cpu / self._mean_cpu
        seen[12], seen[13], seen[14] = placed, backlog, self.waiting / len(self.rows)
        observation: Observation = np.arcsinh(seen.T, order="C")
        return observation
