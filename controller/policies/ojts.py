from controller.cluster import Cluster
from controller.learning.agent import NetworkPolicy
from controller.learning.network import Network
from controller.learning.observers import OjtsObserver
from controller.policies._room import Indices
from controller.policies._ticks import TickPolicy
from workloads.model import Task


class Ojts(TickPolicy, NetworkPolicy):
    """Learned: an actor trained by DDPG picks a node for the oldest task that fits somewhere.

    From Zhang, Tang, Lou and Jia, "Online Joint Scheduling of Delay-Sensitive and Computation-Oriented Tasks
    in Edge Computing". The actor has no mask: after a bad pick, the first node that fits takes the task.
    """

    observer = OjtsObserver
    network = Network(dense=(16, 4), leak=0.0)

    def setup(self, cluster: Cluster) -> None:
        TickPolicy.setup(self, cluster)
        NetworkPolicy.setup(self, cluster)

    def choose(self, task: Task, fitting: Indices, cluster: Cluster) -> int:
        observer = self.observing(cluster)
        observer.refresh(cluster.nodes)
        index = self.pick(task, cluster.nodes, observer).index
        return index if index in fitting.tolist() else int(fitting[0])
