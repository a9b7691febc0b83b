from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import GruSacObserver


class Sac(NetworkPolicy):
    """Learned: soft actor-critic with a feed-forward actor, a baseline of GRU-SAC's."""

    observer = GruSacObserver
    network = Network(dense=(128, 64, 32))
