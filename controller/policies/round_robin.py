from controller.cluster import Cluster, NodeView
from controller.policy import Policy
from workloads.model import Task


class RoundRobin(Policy):
    """Deals tasks to the nodes in order, passing over those that cannot run them."""

    _next = 0

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        nodes = cluster.capable(task)
        if len(nodes) == len(cluster.nodes):
            node = nodes[self._next % len(nodes)]
        else:
            node = next((node for node in nodes if node.index >= self._next), nodes[0])
        if task.node is None:
            self._next = node.index + 1
        return node
