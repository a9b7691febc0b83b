from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import GruSacObserver


class Dqn(NetworkPolicy):
    """Learned: a deep Q-network, a baseline of GRU-SAC's."""

    observer = GruSacObserver
    network = Network(dense=(128, 64, 16))
    sample = False
