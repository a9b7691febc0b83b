"""When would a task start and end on a node? Answered by playing the node's own logic ahead of time."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Generic, TypeVar

from controller.cluster import Cluster, NodeView
from controller.policy import Completion
from node_agent import events
from node_agent.ledger import Ledger, hosts
from node_agent.machine import NodeMachine
from node_agent.player import Player
from workloads.errors import InputError
from workloads.model import Task, layer_sizes

T = TypeVar("T")
REPLAYS_PER_CHANGE = 4
"""How many tasks of a backlog may be replayed for each task that joins or leaves it."""
MOST_AT_ONCE = 1024
"""Beyond this many admitted tasks a node is foreseen as full, or tasks that ask for nothing would make each
probe cost as much as the backlog."""


class Forecast:
    """One node's future under the ideal model, with its link to itself.

    Making one costs as much as the node's backlog. `probe` and `append` do not: the forecast is kept
    paused at the moment from which a task at the end of the queue could first matter. So a new task is never
    foreseen to overtake, and an eviction rule does not see it coming.
    """

    def __init__(self, node: NodeView, cluster: Cluster, eviction: str | None = None, seed: int = 0) -> None:
        """Starts from the node as it is. `eviction` replaces the run's rule. A user's is played as LRU."""
        self._node, self._empty = node.spec, Ledger(node.spec)
        self._player = _replay(node, cluster, eviction, seed)
        self._settle(cluster.now)

    def copy(self) -> "Forecast":
        twin = Forecast.__new__(Forecast)
        twin._node, twin._empty, twin._player = self._node, self._empty, self._player.copy()
        return twin

    def earliest_start(self, now: float) -> float:
        """No task sent at `now` would start before this. Far cheaper than `probe`."""
        return max(now, self._player.now)

    def probe(self, task: Task, now: float) -> tuple[float, float]:
        """The task's start and end, if it were sent at `now` and joined the end of the queue."""
        self._check(task)
        self._settle(now)
        player = self._player.copy()
        player.assign(0, (task,))
        while task not in player.running:
            player.step()
        return player.now, player.running[task]

    def append(self, task: Task, now: float) -> None:
        """Puts the task at the end of the queue."""
        self._check(task)
        self._settle(now)
        self._player.assign(0, (task,))
        self._settle(now)

    def _check(self, task: Task) -> None:
        if not hosts(self._node, self._empty, task):
            raise InputError(
                f'task "{task.name}" would never start on node "{self._node.name}"; '
                "forecast only on cluster.capable(task)"
            )

    def _settle(self, now: float) -> None:
        player = self._player
        while player.now < now:
            player.reports.clear()
            player.advance(now)
        machine = player.machines[0]
        while machine.blocked or len(player.running) + sum(machine.cache.upcoming.values()) > MOST_AT_ONCE:
            player.step()
        player.log.clear()
        player.reports.clear()


def backlog_ends(node: NodeView, cluster: Cluster, eviction: str | None = None) -> dict[str, float]:
    """When each task of the node's backlog would end, by name, if no other came."""
    player = _replay(node, cluster, eviction, 0)
    while len(player.reports) < node.backlog:
        player.step()
    return {task: time for time, kind, _, task, _, _ in events.read(player.log) if kind == events.END}


def _replay(node: NodeView, cluster: Cluster, eviction: str | None, seed: int) -> Player:
    now, running = cluster.now, node.running
    behaviour = replace(cluster.behaviour, eviction=eviction or cluster.behaviour.eviction or "lru")
    layers = dict(node.layers) | layer_sizes(service.image for service in node.spec.services)
    player = Player([NodeMachine(node.spec, behaviour, seed, layers)], [], now)
    started = [
        replace(task, duration=max(0.0, running[task.name] + task.duration - now), input=0)
        for task in node.tasks
        if task.name in running
    ]
    player.assign(0, started)
    # Going back to when the pull under way began credits it with the bytes that have arrived.
    if node.pull:
        player.now = min(now, node.pull[0])
    player.assign(0, [task for task in node.tasks if task.name not in running])
    return player


class Outlook(Generic[T]):
    """A forecast of each node, made anew as the nodes drift from it, at a cost per event that stays level.

    `make` replays a node's backlog. It is called again once a quarter of the backlog has changed: after every
    change on a short queue, seldom on a long one.
    """

    def __init__(self, make: Callable[[NodeView], T]) -> None:
        self._make = make
        self._made: dict[NodeView, T] = {}
        self._changes: dict[NodeView, int] = {}

    def __getitem__(self, node: NodeView) -> T:
        if node not in self._made:
            self._made[node], self._changes[node] = self._make(node), 0
        return self._made[node]

    def placed(self, node: NodeView) -> None:
        """A task has been added to the node's forecast."""
        self._changes[node] += 1

    def refresh(self, ended: Iterable[Completion]) -> None:
        """Call at the start of each decision."""
        for _, node, _ in ended:
            if node in self._changes:
                self._changes[node] += 1
        for node, changes in list(self._changes.items()):
            if changes and changes * REPLAYS_PER_CHANGE >= node.backlog:
                del self._made[node], self._changes[node]

    def peek(self, node: NodeView) -> T | None:
        """The node's forecast, if it has one."""
        return self._made.get(node)
