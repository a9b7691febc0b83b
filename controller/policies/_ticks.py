"""The clock of Zhang, Tang, Lou and Jia's "Online Joint Scheduling of Delay-Sensitive and
Computation-Oriented Tasks in Edge Computing": requests are placed at every tick, batch tasks at every fifth.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from controller.cluster import Cluster, NodeView
from controller.policies._backlog import Queue
from controller.policies._holding import OldestFirst
from workloads.errors import InputError


@dataclass
class TickPolicy(OldestFirst):
    """A tick is the scenario's `slot`. Without slots or without services, no task waits for a tick."""

    batch_ticks: int = 5
    """Tasks that are not requests are placed at every so many ticks."""

    def setup(self, cluster: Cluster) -> None:
        if self.batch_ticks < 1 or self.batch_ticks % 1:
            raise InputError(f"batch_ticks is {self.batch_ticks}; give a whole number from 1 up")
        super().setup(cluster)
        self._tick = cluster.slot if any(node.spec.services for node in cluster.nodes) else None
        self._awaited = math.inf

    def candidates(self, freed: Sequence[NodeView], cluster: Cluster) -> list[Queue]:
        queues = super().candidates(freed, cluster)
        if self._tick is None:
            return queues
        tick = math.floor(cluster.now / self._tick + 1e-6)
        # A real clock may be read only after the awaited tick has passed.
        if tick % self.batch_ticks == 0 or tick >= self._awaited:
            self._awaited = math.inf
            return queues
        if batch := [queue for queue in queues if queue.head.service is None]:
            self.backlog.fresh.update(dict.fromkeys(batch))
            self._awaited = (tick // self.batch_ticks + 1) * self.batch_ticks
            self.wake_at = self._awaited * self._tick
        return [queue for queue in queues if queue.head.service is not None]
