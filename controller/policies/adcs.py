from collections.abc import Iterator, Sequence
from itertools import islice

from controller.cluster import Cluster, NodeView
from controller.forecast import Forecast, Outlook
from controller.policy import Completion, Decision, Policy
from workloads.model import Task

WINDOW = 64
"""The kinds of task that compete at once, so that planning time grows no faster than the batch."""


class Adcs(Policy):
    """Again and again commits the (task, node) pair that would finish first; no cache (approximation).

    A baseline that the ILR-SA paper only outlines. Tasks of one image, with the same counted resources and
    capable nodes, are one kind, for which the shortest stands.
    """

    eviction = "none"

    def setup(self, cluster: Cluster) -> None:
        self._forecasts = Outlook(lambda node: Forecast(node, cluster))

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterator[Decision]:
        self._forecasts.refresh(ended)
        kinds: dict[object, tuple[Sequence[NodeView], list[tuple[int, Task]]]] = {}
        for at, task in enumerate(ready):
            if nodes := tuple(cluster.capable(task)):
                kinds.setdefault((task.image, task.resources, nodes), (nodes, []))[1].append((at, task))
            else:
                yield task, None
        for _, tasks in kinds.values():
            tasks.sort(key=lambda entry: (entry[1].duration, entry[0]), reverse=True)
        waiting = iter(kinds.values())
        competing = list(islice(waiting, WINDOW))
        ends: dict[NodeView, dict[int, float]] = {}

        def end(node: NodeView, at: int, task: Task) -> float:
            known = ends.setdefault(node, {})
            if at not in known:
                known[at] = self._forecasts[node].probe(task, cluster.now)[1]
            return known[at]

        while competing:
            *_, index, kind = min(
                (end(node, *tasks[-1]), tasks[-1][0], node.index, kind)
                for kind, (nodes, tasks) in enumerate(competing)
                for node in nodes
            )
            node, (_, task) = cluster.nodes[index], competing[kind][1].pop()
            if not competing[kind][1]:
                competing[kind : kind + 1] = islice(waiting, 1)
            if cluster.splits_cpu and not node.fits(task):
                yield task, None  # earlier choices have filled the node
                continue
            self._forecasts[node].append(task, cluster.now)
            self._forecasts.placed(node)
            del ends[node]
            yield task, node
