from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import GruSacObserver


class GruPpo(NetworkPolicy):
    """Learned: proximal policy optimisation with a GRU actor, a baseline of GRU-SAC's."""

    observer = GruSacObserver
    network = Network(dense=(64, 32), recurrent=(128, 128))
