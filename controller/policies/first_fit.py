from controller.cluster import Cluster
from controller.policies._room import Indices
from controller.policies._ticks import TickPolicy
from workloads.model import Task


class FirstFit(TickPolicy):
    """The oldest task that fits somewhere goes to the first node where it does."""

    def choose(self, task: Task, fitting: Indices, cluster: Cluster) -> int:
        return int(fitting[0])
