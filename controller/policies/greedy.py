from controller.cluster import Cluster, NodeView
from controller.image_wait import image_wait
from controller.policy import Policy
from workloads.model import Task


class Greedy(Policy):
    """The node with the least wait for the image: GRU-SAC's baseline."""

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        return min(cluster.capable(task), key=lambda node: image_wait(node, task.image, cluster.now))
