from controller.cluster import Cluster, NodeView
from controller.policy import Policy
from workloads.model import Task


class LargestShare(Policy):
    """The node whose free CPU, split among the tasks placed there at this moment, gives the most."""

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        if not cluster.splits_cpu:
            # Under quotas, the free CPU is already less what those tasks asked for.
            return max(cluster.capable(task), key=lambda node: node.free_cpu)
        return max(cluster.capable(task), key=lambda node: node.free_cpu / (node.placed_now + 1))
