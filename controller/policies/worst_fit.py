from controller.cluster import Cluster
from controller.policies._room import Indices
from controller.policies._ticks import TickPolicy
from workloads.model import Task


class WorstFit(TickPolicy):
    """The oldest task that fits somewhere goes to the node with the largest free shares of CPU and memory."""

    def choose(self, task: Task, fitting: Indices, cluster: Cluster) -> int:
        room = self.room
        free = room.free_cpu / room.cpu + room.free_memory / room.memory
        return int(fitting[free[fitting].round(12).argmax()])
