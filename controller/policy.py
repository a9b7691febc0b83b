"""What users write: a policy, which places tasks, and an eviction rule, which frees a node's cache."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

from controller.cluster import Cluster, NodeView
from node_agent.machine import Order, Pull
from node_agent.rules import CachedLayer, first_enough
from workloads.model import Task


class Placement(NamedTuple):
    """One decision. A plain `(task, node)` pair does as well."""

    task: Task
    node: NodeView | None
    """None puts the task off: it is offered again at the next decision."""
    cpu: float | None = None
    """The cores that it gets, in place of those that it asked for. Burning work takes `work / cpu`."""


Decision = Placement | tuple[Task, NodeView | None]


class Completion(NamedTuple):
    """A task that has left its node."""

    task: Task
    node: NodeView
    status: str
    """`done`, `failed` or `oom`; or `lost`, and then it comes again as a ready task."""


class Policy:
    """Override `place`, or `decide` for full control. Each run uses a fresh copy."""

    eviction: str = "lru"
    """The node behaviour that the policy assumes, with `order` and `pull`. Flags override all three."""
    order: Order = "strict"
    pull: Pull = "admitted"

    rng: Random
    """Seeded by the run. Use no other source of randomness."""
    wake_at: float | None = None
    """Set it in `decide` to be called at that time even if nothing happens. It is cleared before a call."""

    def setup(self, cluster: Cluster) -> None:
        """Called once, before the first task."""

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        """Chooses one of `cluster.capable(task)`. The cluster shows every earlier choice."""
        raise NotImplementedError

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterable[Decision]:
        """Called with the tasks that became ready, and those that ended, since the last call.

        Yield placements; each node queues its tasks in that order, and the cluster shows each at once.
        A ready task is offered only once: keep it, and place it in any later call.
        """
        split = cluster.splits_cpu
        for task in ready:
            if split and not cluster.capable(task):
                yield task, None
            elif (node := self.place(task, cluster)) is not None:
                yield task, node
            else:
                raise TypeError(f'place() returned None for task "{task.name}"; return a node')


class Eviction:
    """Override `score`, or `victims` for full control. Each node has its own copy."""

    rng: Random
    """Seeded by the run. Use no other source of randomness."""

    def score(self, layer: CachedLayer, now: float) -> float:
        """The lowest scores are evicted first; among equals, the least recently used."""
        raise NotImplementedError

    def victims(self, layers: Sequence[CachedLayer], needed: int, now: float) -> Iterable[CachedLayer]:
        """Chooses layers of at least `needed` bytes. `layers` come least recently used first."""
        ranked = sorted(layers, key=lambda layer: self.score(layer, now))
        return ranked[: len(first_enough(((layer.name, layer.size) for layer in ranked), (), needed))]
