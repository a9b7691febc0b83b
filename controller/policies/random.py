from controller.cluster import Cluster, NodeView
from controller.policy import Policy
from workloads.model import Task


class UniformRandom(Policy):
    """Any capable node, drawn by the seed."""

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        return self.rng.choice(cluster.capable(task))
