"""What a policy sees. Looking changes nothing, and the view is the same code on both clocks.

The dispatcher keeps count of the tasks that it has sent. Caches and progress come from the event log,
which the view reads only when a policy asks about them.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from node_agent import events
from node_agent.ledger import SLACK, Ledger, hosts
from node_agent.machine import Behaviour
from workloads.errors import InputError, closest
from workloads.model import Image, Node, Task, layer_sizes
from workloads.scenario import Radio, Scenario


class NodeView:
    """One node, as far as the controller knows. Sizes are in bytes and times in seconds."""

    __slots__ = (
        *("_assigned", "_cluster", "_context", "_empty", "_images", "_index", "_layers", "_ledger"),
        *("_node", "_placed", "_planned", "_pull", "_started", "_up"),
    )

    def __init__(self, cluster: "Cluster", index: int, node: Node) -> None:
        self._cluster, self._index, self._node, self._up = cluster, index, node, True
        self._empty = Ledger(node)
        self._clear()

    def _clear(self) -> None:
        self._ledger = Ledger(self._node)
        self._assigned: dict[str, Task] = {}
        self._placed: list[Task] = []
        self._images: dict[Image, int] = {}
        self._planned: dict[str, int] | None = None
        self._layers: dict[str, int] = {}
        self._started: dict[str, float] = {}
        self._pull: tuple[float, Sequence[str]] | None = None
        self._context: Mapping[str, float] | None = None

    def __repr__(self) -> str:
        return f"NodeView({self.name!r})"

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def index(self) -> int:
        """Its place in `cluster.nodes`."""
        return self._index

    @property
    def spec(self) -> Node:
        """Everything that the scenario says about the node."""
        return self._node

    @property
    def cpu(self) -> float:
        return self._node.cpu

    @property
    def memory(self) -> int:
        return self._node.memory

    @property
    def cache(self) -> int:
        return self._node.cache

    @property
    def bandwidth(self) -> float:
        """The link's rate now, after any change that the scenario has made."""
        return self._node.bandwidth

    @property
    def up(self) -> bool:
        return self._up

    @property
    def free_cpu(self) -> float:
        """Cores that no unfinished task sent here asks for. Below zero when tasks are queueing."""
        return round(self._ledger.cpu, 9)

    @property
    def free_memory(self) -> int:
        return self._ledger.memory

    @property
    def free_resources(self) -> Mapping[str, float]:
        return MappingProxyType(self._ledger.resources)

    @property
    def backlog(self) -> int:
        """The number of unfinished tasks sent here, running or not."""
        return len(self._assigned)

    @property
    def requests(self) -> int:
        """How many of the backlog are requests to services."""
        return sum(self._ledger.requests.values())

    @property
    def placed_now(self) -> int:
        """How many of the backlog were placed in the decision under way."""
        return len(self._placed)

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The backlog, in the order sent."""
        return tuple(self._assigned.values())

    @property
    def running(self) -> Mapping[str, float]:
        """When each running task started, by name."""
        self._cluster._catch_up()
        return MappingProxyType(self._started)

    @property
    def layers(self) -> Mapping[str, int]:
        """The cached layers with their bytes, least recently started first."""
        self._cluster._catch_up()
        return MappingProxyType(self._layers)

    @property
    def pull(self) -> tuple[float, Sequence[str]] | None:
        """When the pull under way began, and its layers."""
        self._cluster._catch_up()
        return self._pull

    @property
    def images(self) -> Mapping[Image, int]:
        """How many tasks of the backlog use each image."""
        return MappingProxyType(self._images)

    @property
    def context(self) -> Mapping[str, float] | None:
        """The agent's latest sample of its load. Only real runs have one."""
        self._cluster._catch_up()
        return self._context

    def demand(self, task: Task) -> tuple[float, int]:
        """The cores and bytes that the task would take here, after a service's load factor."""
        return self._ledger.demand(task)

    def fits(self, task: Task) -> bool:
        """Whether the task may run here and would find its resources free at once."""
        return (
            self._ledger.fits(task)
            and self._hosts(task)
            and (not self._cluster._split or self._ledger.cpu > SLACK)
        )

    def missing_bytes(self, image: Image, planned: bool = False) -> int:
        """Bytes of the image that are not cached. With `planned`, less those that the backlog will bring."""
        self._cluster._catch_up()
        have = self._layers
        if not planned:
            return sum([size for layer, size in image.layers.items() if layer not in have])
        if self._planned is None:
            self._planned = layer_sizes(self._images)
        coming = self._planned
        return sum([size for name, size in image.layers.items() if name not in have and name not in coming])

    def _hosts(self, task: Task) -> bool:
        return self._up and task.node in (None, self._node.name) and hosts(self._node, self._empty, task)

    def _could_host(self, task: Task) -> bool:
        """As `_hosts`, were it up."""
        return task.node in (None, self._node.name) and hosts(self._node, self._empty, task)

    def _add(self, task: Task) -> None:
        self._assigned[task.name] = task
        self._ledger.take(task)
        if users := self._images.get(task.image):
            self._images[task.image] = users + 1
        else:
            self._images[task.image], self._planned = 1, None

    def _remove(self, name: str) -> Task:
        task = self._assigned.pop(name)
        self._ledger.release(task)
        if users := self._images[task.image] - 1:
            self._images[task.image] = users
        else:
            del self._images[task.image]
            self._planned = None
        return task


class Cluster:
    """The nodes and the time. It shows nothing of tasks that have yet to arrive."""

    __slots__ = (
        *("_behaviour", "_by_kinds", "_by_name", "_cursor", "_holders", "_kinds", "_least", "_log"),
        *("_nodes", "_now", "_scenario", "_sizes", "_split", "_task_images", "_up"),
    )

    def __init__(self, scenario: Scenario, behaviour: Behaviour, log: events.Log) -> None:
        self._scenario, self._behaviour, self._log = scenario, behaviour, log
        self._now, self._cursor = 0.0, 0
        self._split = scenario.cpu_sharing != "quota"
        self._sizes = layer_sizes(scenario.images.values())
        self._holders: dict[str, int] = {}
        self._task_images: dict[str, Image] = {}
        self._nodes = tuple(NodeView(self, index, node) for index, node in enumerate(scenario.nodes))
        self._by_name = {node.name: node for node in self._nodes}
        self._regroup()

    @property
    def now(self) -> float:
        return self._now

    @property
    def nodes(self) -> tuple[NodeView, ...]:
        return self._nodes

    @property
    def live(self) -> tuple[NodeView, ...]:
        """The nodes that are up. It is a new tuple whenever one goes or comes back."""
        return self._up

    @property
    def images(self) -> Mapping[str, Image]:
        return MappingProxyType(self._scenario.images)

    @property
    def behaviour(self) -> Behaviour:
        """How the nodes behave in this run, after any flags."""
        return self._behaviour

    @property
    def uplink(self) -> float | None:
        return self._scenario.uplink

    @property
    def slot(self) -> float | None:
        return self._scenario.slot

    @property
    def scenario_name(self) -> str:
        return self._scenario.name

    @property
    def radio(self) -> Radio | None:
        return self._scenario.radio

    @property
    def time_weight(self) -> float:
        return self._scenario.time_weight

    @property
    def splits_cpu(self) -> bool:
        """Whether a node's free CPU is split among the tasks placed there in one decision."""
        return self._split

    def node(self, name: str) -> NodeView:
        if name not in self._by_name:
            raise InputError(f'there is no node "{name}"{closest(name, self._by_name)}')
        return self._by_name[name]

    def capable(self, task: Task) -> Sequence[NodeView]:
        """The nodes that may be given the task, in order. It may have to queue there.

        Where CPU is split, a task cannot queue, so these are the nodes where it fits now.
        """
        nodes = self.hosts(task)
        return [n for n in nodes if n._ledger.cpu > SLACK and n._ledger.fits(task)] if self._split else nodes

    def holders(self, image: Image) -> int:
        """The nodes that have the whole image: bit `node.index` is set for each."""
        self._catch_up()
        holders = (1 << len(self._nodes)) - 1
        for layer in image.layers:
            holders &= self._holders.get(layer, 0)
        return holders

    def hosts(self, task: Task) -> Sequence[NodeView]:
        """The live nodes that could run the task if they were idle."""
        cpu, memory, cache = self._least
        if task.node is not None:
            node = self._by_name[task.node]
            return (node,) if node._hosts(task) else ()
        plain = not task.resources and task.service is None
        if plain and task.cpu <= cpu and task.memory <= memory and task.image.size <= cache:
            return self._up
        kinds = tuple([kind[0]._hosts(task) for kind in self._kinds])
        if kinds not in self._by_kinds:
            chosen = [node for kind, ok in zip(self._kinds, kinds, strict=True) if ok for node in kind]
            self._by_kinds[kinds] = tuple(sorted(chosen, key=lambda node: node._index))
        return self._by_kinds[kinds]

    def _regroup(self) -> None:
        """Groups the live nodes that can host the same tasks, so that `capable` need not ask each."""
        self._up = tuple(node for node in self._nodes if node._up)
        kinds: dict[Any, list[NodeView]] = {}
        for view in self._up:
            node = view._node
            key = node.cpu, node.memory, node.cache, tuple(node.resources.items()), node.services
            kinds.setdefault(key, []).append(view)
        self._kinds = list(kinds.values())
        self._by_kinds: dict[tuple[bool, ...], tuple[NodeView, ...]] = {}
        self._least = (
            min((view._empty.cpu for view in self._up), default=0),
            min((view._empty.memory for view in self._up), default=0),
            min((-1 if view._node.services else view.cache for view in self._up), default=0),
        )

    def _catch_up(self) -> None:
        if self._cursor == len(self._log):
            return
        start, self._cursor = self._cursor, len(self._log)
        for time, kind, name, task, _, detail in events.read(self._log, start):
            if kind == events.START:
                node = self._by_name[name]
                node._started[task] = time
                layers = node._layers
                for layer in reversed(self._image_of(task).stack):
                    layers[layer] = layers.pop(layer)
            elif kind == events.END:
                self._by_name[name]._started.pop(task, None)
            elif kind == events.PULL:
                self._by_name[name]._pull = time, detail
            elif kind == events.PULLED:
                node = self._by_name[name]
                assert node._pull is not None
                if detail is not None:
                    self._store(node, node._pull[1])
                node._pull = None
            elif kind == events.EVICT:
                self._forget(self._by_name[name], detail)
            elif kind == events.WARM:
                self._store(self._by_name[name], detail)
            elif kind == events.CONTEXT:
                self._by_name[name]._context = MappingProxyType(detail)

    def _image_of(self, task: str) -> Image:
        if not self._task_images:
            self._task_images = {task.name: task.image for task in self._scenario.tasks}
        return self._task_images[task]

    def _store(self, node: NodeView, layers: Sequence[str]) -> None:
        bit = 1 << node._index
        for layer in layers:
            node._layers[layer] = self._sizes[layer]
            self._holders[layer] = self._holders.get(layer, 0) | bit

    def _forget(self, node: NodeView, layers: Sequence[str]) -> None:
        others = ~(1 << node._index)
        for layer in layers:
            del node._layers[layer]
            self._holders[layer] &= others

    def _set_up(self, node: NodeView, up: bool) -> None:
        """A node has gone, or has come back empty."""
        self._catch_up()
        self._forget(node, list(node._layers))
        node._clear()
        node._up = up
        self._regroup()
