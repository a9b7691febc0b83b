from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import GruSacObserver


class GruSac(NetworkPolicy):
    """Learned: soft actor-critic, with a GRU that remembers the requests of the slot.

    From Lu, Li, Guo, Ding, Tang and Wang, "Container Scheduling with Dynamic Computing Resource for
    Microservice Deployment in Edge Computing". The sizes are those of the authors' code.
    """

    observer = GruSacObserver
    network = Network(dense=(64, 16), recurrent=(128, 128))
