from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from controller.cluster import Cluster, NodeView
from controller.forecast import Forecast, Outlook
from controller.policy import Completion, Decision, Policy
from workloads.errors import InputError
from workloads.model import Task


@dataclass
class Rcco(Policy):
    """Of the nodes that miss the fewest bytes, the one that starts the task first (approximation).

    A baseline that the ILR-SA paper only outlines. Ours: the layers of the tasks already sent to a node count
    as present, and equals rank by backlog; by index, a cold batch would never get past the first two nodes.
    """

    backtracking: int = 1
    """The paper's Γ: how many nodes are tried beside the best."""
    eviction: str = "rcco"

    def setup(self, cluster: Cluster) -> None:
        if not isinstance(self.backtracking, int) or self.backtracking < 0:
            raise InputError(f"backtracking is {self.backtracking}; give a whole number from 0 up")
        self._forecasts = Outlook(lambda node: Forecast(node, cluster))

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterable[Decision]:
        self._forecasts.refresh(ended)
        return super().decide(ready, ended, cluster)

    def place(self, task: Task, cluster: Cluster) -> NodeView:
        forecasts, now = self._forecasts, cluster.now
        ranked = sorted(
            cluster.capable(task),
            key=lambda node: (node.missing_bytes(task.image, planned=True), node.backlog),
        )
        node = min(ranked[: 1 + self.backtracking], key=lambda node: forecasts[node].probe(task, now))
        forecasts[node].append(task, now)
        forecasts.placed(node)
        return node
