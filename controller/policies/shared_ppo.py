from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import NodeObserver


class SharedPpo(NetworkPolicy):
    """Learned: one small network scores each node, so its weights serve any cluster and any images."""

    observer = NodeObserver
    network = Network(dense=(32, 32), per_node=True)
    sample = False
