import math
from dataclasses import dataclass

from controller.cluster import Cluster, NodeView
from controller.policy import Policy
from workloads.errors import InputError
from workloads.model import Task


@dataclass
class Mcll(Policy):
    """The node with the most reusable bytes, under a fairness limit; no cache (approximation).

    A baseline that the ILR-SA paper only outlines. Ours: the layers of the tasks already sent to a node count
    as reusable, and the limit is a multiple of the capable nodes' mean backlog, this task included.
    """

    fairness: float = 1.5
    eviction: str = "none"

    def setup(self, cluster: Cluster) -> None:
        if not 1 <= self.fairness < math.inf:
            raise InputError(f"fairness is {self.fairness}; give a multiple of the mean backlog, from 1 up")

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        nodes = cluster.capable(task)
        limit = math.ceil(self.fairness * (sum(node.backlog for node in nodes) + 1) / len(nodes))
        fair = [node for node in nodes if node.backlog < limit]
        return min(fair, key=lambda node: node.missing_bytes(task.image, planned=True))
