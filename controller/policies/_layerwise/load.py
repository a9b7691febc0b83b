"""What a node has before it, in few enough numbers to judge a new task in constant time."""

import math
from collections import deque
from dataclasses import dataclass

from controller.cluster import Cluster, NodeView
from workloads.model import Image, Node, Task


def share(task: Task, node: Node) -> float:
    """The part of the node that the task takes: one over the number of its like that fit side by side."""
    most = max(task.cpu / node.cpu, task.memory / node.memory)
    for name, amount in task.resources:
        if capacity := node.resources.get(name):
            most = max(most, amount / capacity)
    return 1 / max(1, math.floor(1 / most + 1e-9)) if most > 1e-9 else 0.0


@dataclass(slots=True)
class _Crowd:
    """Tasks that compete for a node's resources from the time `ready`."""

    ready: float
    shares: float = 0.0
    work: float = 0.0
    """Seconds of the whole node."""

    def wait(self, part: float) -> float:
        """How long until there is room for this part of the node."""
        excess = self.shares + part - 1
        return excess * self.work / self.shares if excess > 1e-9 else 0.0


class Load:
    """A node's backlog: when each missing layer will arrive, and who competes for resources then."""

    def __init__(self, node: NodeView, cluster: Cluster, bandwidth: float) -> None:
        self.node, self.bandwidth = node, bandwidth
        self.link_free = node.pull[0] if node.pull else cluster.now
        self.coming: dict[str, float] = {}
        self.work = 0.0
        """Seconds of the whole node that the backlog needs."""
        self._runnable = _Crowd(cluster.now)
        self._pulling: dict[Image, _Crowd] = {}
        self._link_order: deque[Image] = deque()
        running = node.running
        for task in node.tasks:
            spent = cluster.now - running.get(task.name, cluster.now)
            # A task that has outlived its estimate is taken to be nearly done, not done.
            self.add(task, max(task.duration - spent, task.duration / 10), min(cluster.now, self.link_free))

    def layers_ready(self, image: Image, now: float) -> tuple[float, float]:
        """When the image would be whole, and the seconds of pulling that it would add."""
        cached, coming, ready, missing = self.node.layers, self.coming, now, 0
        for layer, size in image.layers.items():
            if layer not in cached:
                if layer in coming:
                    ready = max(ready, coming[layer])
                else:
                    missing += size
        pull = missing / self.bandwidth
        return (max(now, self.link_free) + pull if missing else ready), pull

    def start(self, task: Task, now: float) -> tuple[float, float]:
        """When the task would start, and the seconds of pulling that it would add."""
        while self._link_order and self._pulling[self._link_order[0]].ready <= now:
            crowd = self._pulling.pop(self._link_order.popleft())
            self._runnable.shares += crowd.shares
            self._runnable.work += crowd.work
        part = share(task, self.node.spec)
        ready, pull = self.layers_ready(task.image, now)
        if task.image in self._pulling:
            ready += self._pulling[task.image].wait(part)
        return max(ready, now + self._runnable.wait(part)), pull

    def add(self, task: Task, seconds: float, now: float) -> None:
        image, crowd = task.image, self._pulling.get(task.image)
        if crowd is None:
            ready, pull = self.layers_ready(image, now)
            if pull:
                self.link_free = ready
                self.coming |= {layer: ready for layer in image.layers if layer not in self.coming}
            crowd = self._runnable
            if ready > now:
                crowd = self._pulling[image] = _Crowd(ready)
                self._link_order.append(image)
        part = share(task, self.node.spec)
        crowd.shares += part
        crowd.work += part * seconds
        self.work += part * seconds
