"""When would a task start and end on a node? Answered by playing the node's own logic ahead of time."""

from dataclasses import replace

from controller.cluster import Cluster, NodeView
from node_agent.machine import NodeMachine
from node_agent.player import Player
from workloads.model import Task, layer_sizes


class Forecast:
    """One node's future under the ideal model, with its link to itself.

    Making one costs as much as the node's backlog. `probe` and `append` do not: the forecast is kept
    paused at the moment from which a task at the end of the queue could first matter.
    """

    def __init__(self, node: NodeView, cluster: Cluster, eviction: str | None = None, seed: int = 0) -> None:
        """Starts from the node as it is. `eviction` replaces the run's rule. A user's is played as LRU."""
        now, running = cluster.now, node.running
        behaviour = replace(cluster.behaviour, eviction=eviction or cluster.behaviour.eviction or "lru")
        layers = dict(node.layers) | layer_sizes(service.image for service in node.spec.services)
        self._player = Player([NodeMachine(node.spec, behaviour, seed, layers)], [], now)
        started = [
            replace(task, duration=max(0.0, running[task.name] + task.duration - now), input=0)
            for task in node.tasks
            if task.name in running
        ]
        self._player.assign(0, started)
        # Going back to when the pull under way began credits it with the bytes that have arrived.
        if node.pull:
            self._player.now = min(now, node.pull[0])
        self._player.assign(0, [task for task in node.tasks if task.name not in running])
        self._settle(now)

    def copy(self) -> "Forecast":
        twin = Forecast.__new__(Forecast)
        twin._player = self._player.copy()
        return twin

    def probe(self, task: Task, now: float) -> tuple[float, float]:
        """The task's start and end, if it were sent at `now` and joined the end of the queue."""
        self._settle(now)
        player = self._player.copy()
        player.assign(0, (task,))
        while task not in player.running:
            player.step()
        return player.now, player.running[task]

    def append(self, task: Task, now: float) -> None:
        """Puts the task at the end of the queue."""
        self._settle(now)
        self._player.assign(0, (task,))

    def _settle(self, now: float) -> None:
        player = self._player
        while player.now < now:
            player.reports.clear()
            player.advance(now)
        while player.machines[0].blocked:
            player.step()
        player.log.clear()
        player.reports.clear()
