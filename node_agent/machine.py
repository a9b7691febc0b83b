"""A node's logic: queue, admission, pinning and eviction. An input and the time go in, actions come out.

A task passes two gates before it starts: the quota gate, where it waits for free resources, and the layer
gate, where it waits for the link and for room in the cache. By default the quota gate comes first; a node
that pulls ahead swaps them. The link carries one transfer at a time, a task's input before any pull.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Any, Final, Literal

from node_agent.cache import Cache
from node_agent.events import ADMIT, EVICT, FETCH, PULL, START
from node_agent.ledger import Ledger
from node_agent.rules import Asking, Rule, find_rule
from workloads.model import Image, Node, Task, layer_sizes

ASK: Final = "ask"
OVERTAKE_DEPTH = 64
"""How far down its queue an overtaking node looks, so that an input's cost does not grow with the queue."""

Order = Literal["strict", "overtake"]
Pull = Literal["admitted", "ahead"]
Action = tuple[str, Any, Any]
"""(kind, task, detail), to be carried out in order.

ADMIT: nothing to do. EVICT: delete the layers in detail; there may be no task. PULL: pull the layers in
detail, then call `pulled`. FETCH: receive the task's input, then call `fetched`. START: run the task, then
call `ended`. ASK: put (candidates, needed bytes) to the user's eviction rule, then call `answered`.
"""


@dataclass(frozen=True, slots=True)
class Behaviour:
    eviction: str | None = "lru"
    """A built-in rule, or None for a user's."""
    order: Order = "strict"
    pull: Pull = "admitted"


class NodeMachine:
    __slots__ = (
        *("_ahead", "_asking", "_in_order", "_inputs", "_link_busy", "_out", "_overtake"),
        *("_pull", "_unpulled", "_waiting", "cache", "ledger", "node", "rule"),
    )

    def __init__(self, node: Node, behaviour: Behaviour, seed: int, layers: Mapping[str, int]) -> None:
        """`layers` are in the cache already. They include those of the node's services."""
        self.node = node
        self.rule: Rule = find_rule(behaviour.eviction)(node, Random(f"{seed} eviction {node.name}"))
        self.ledger, self.cache = Ledger(node), Cache(node.cache)
        self._ahead, self._overtake = behaviour.pull == "ahead", behaviour.order == "overtake"
        self._waiting: deque[Task] = deque()  # at the quota gate
        self._unpulled: dict[Image, list[Task]] = {}  # at the layer gate, in link order
        self._in_order: deque[Task] = deque()  # let through to the layer gate one by one
        self._inputs: deque[Task] = deque()
        self._pull: tuple[Task, dict[str, int]] | None = None
        self._link_busy = self._asking = False
        self._out: list[Action] = []
        self.cache.add(layers)
        for image in node.warm:
            self.rule.used(image, 0.0)
        for service in node.services:
            self.cache.pins[service.image] = 1

    def copy(self) -> "NodeMachine":
        twin = NodeMachine.__new__(NodeMachine)
        twin.node, twin._ahead, twin._overtake = self.node, self._ahead, self._overtake
        twin.rule, twin.ledger, twin.cache = self.rule.copy(), self.ledger.copy(), self.cache.copy()
        twin._waiting, twin._in_order = self._waiting.copy(), self._in_order.copy()
        twin._unpulled = {image: list(tasks) for image, tasks in self._unpulled.items()}
        twin._inputs, twin._out = self._inputs.copy(), []
        twin._pull, twin._link_busy, twin._asking = self._pull, self._link_busy, self._asking
        return twin

    @property
    def blocked(self) -> bool:
        """Whether a task is still before the first of its two gates, where a new one would queue too."""
        return bool(self._in_order or self._unpulled) if self._ahead else bool(self._waiting)

    def assign(self, now: float, tasks: Sequence[Task]) -> list[Action]:
        """Appends tasks to the queue."""
        upcoming = self.cache.upcoming
        for task in tasks:
            upcoming[task.image] = upcoming.get(task.image, 0) + 1
        if not self._ahead:
            self._waiting.extend(tasks)
        elif self._overtake:
            for task in tasks:
                self._want_layers(now, task)
        else:
            self._in_order.extend(tasks)
        return self._advance(now)

    def pulled(self, now: float, ok: bool = True) -> list[Action]:
        """The pull is over. If it failed, so has its task, and nothing entered the cache."""
        assert self._pull is not None
        (task, layers), self._pull, self._link_busy = self._pull, None, False
        if not ok:
            return self._leave(now, task, admitted=not self._ahead)
        self.cache.add(layers)
        self._has_layers(task)
        for joined in self._unpulled.pop(task.image, ()):
            self._want_layers(now, joined)
        return self._advance(now)

    def fetched(self, now: float, task: Task, ok: bool = True) -> list[Action]:
        """The task's input has arrived. If it did not, the task has failed."""
        if task.input_rate is None:
            self._link_busy = False
        if not ok:
            return self._leave(now, task, admitted=True)
        self._out.append((START, task, None))
        return self._advance(now)

    def ended(self, now: float, task: Task) -> list[Action]:
        return self._leave(now, task, admitted=True)

    def answered(self, now: float, victims: Iterable[str]) -> list[Action]:
        """The user's rule has chosen. A layer that came into use meanwhile stays."""
        self._asking = False
        held = layer_sizes(self.cache.pins)
        self._evict(None, [layer for layer in victims if layer in self.cache.layers and layer not in held])
        return self._advance(now)

    def collect(self, now: float) -> list[Action]:
        """A period of the eviction rule has passed."""
        self._evict(None, self.rule.collect(self.cache, now))
        return self._advance(now)

    def _leave(self, now: float, task: Task, admitted: bool) -> list[Action]:
        if admitted:
            self.ledger.release(task)
        if self.cache.unpin(task.image) and (victims := self.rule.released(self.cache, task.image, now)):
            self._evict(None, victims)
        return self._advance(now)

    def _advance(self, now: float) -> list[Action]:
        """Lets through every task that can move. Returns the actions since the last input."""
        if self._ahead:
            self._use_link(now)
            while self._in_order and not self._unpulled and self._pull is None:
                self._want_layers(now, self._in_order.popleft())
                self._use_link(now)
        waiting, fits = self._waiting, self.ledger.fits
        while waiting and fits(waiting[0]):
            self._admit(now, waiting.popleft())
        if waiting and self._overtake:
            for task in list(islice(waiting, 1, OVERTAKE_DEPTH)):
                if fits(task):
                    waiting.remove(task)
                    self._admit(now, task)
        if self._unpulled or self._inputs:
            self._use_link(now)
        actions, self._out = self._out, []
        return actions

    def _admit(self, now: float, task: Task) -> None:
        self.ledger.take(task)
        self._out.append((ADMIT, task, None))
        if self._ahead:
            self._launch(task)
        else:
            self._want_layers(now, task)
            # At once, so that a later task that is cached cannot pin the room that this one needs.
            if self._unpulled:
                self._use_link(now)

    def _want_layers(self, now: float, task: Task) -> None:
        image = task.image
        if image.layers.keys() <= self.cache.layers.keys():
            self.cache.pin(image)
            self.rule.used(image, now)
            self._has_layers(task)
        else:
            self._unpulled.setdefault(image, []).append(task)

    def _has_layers(self, task: Task) -> None:
        if self._ahead:
            self._waiting.append(task)
        else:
            self._launch(task)

    def _launch(self, task: Task) -> None:
        if not task.input:
            self._out.append((START, task, None))
        elif task.input_rate is None:
            self._inputs.append(task)
        else:
            self._out.append((FETCH, task, None))

    def _use_link(self, now: float) -> None:
        """Begins the next transfer, if the link is free and the cache can make room for it."""
        cache = self.cache
        while not self._link_busy:
            if self._inputs:
                self._link_busy = True
                self._out.append((FETCH, self._inputs.popleft(), None))
                return
            if self._asking or not self._unpulled:
                return
            image, tasks = next(iter(self._unpulled.items()))
            missing = {layer: size for layer, size in image.layers.items() if layer not in cache.layers}
            if not missing:
                for task in self._unpulled.pop(image):
                    self._want_layers(now, task)
                continue
            needed = cache.used + sum(missing.values()) - cache.capacity
            if needed > 0 and not self._make_room(now, tasks[0], needed):
                return
            task = tasks.pop(0)
            if not tasks:
                del self._unpulled[image]
            cache.pin(image)
            self.rule.used(image, now)
            self._pull, self._link_busy = (task, missing), True
            self._out.append((PULL, task, missing))

    def _make_room(self, now: float, task: Task, needed: int) -> bool:
        held = layer_sizes((*self.cache.pins, task.image))
        if sum(held.values()) > self.cache.capacity:
            return False
        if isinstance(self.rule, Asking):
            self._asking = True
            self._out.append((ASK, task, (list(self.rule.candidates(self.cache, held)), needed)))
            return False
        self._evict(task, self.rule.victims(self.cache, held, needed, now))
        return True

    def _evict(self, task: Task | None, victims: Sequence[str]) -> None:
        if victims:
            self.cache.remove(victims)
            self._out.append((EVICT, task, victims))


def starting_layers(node: Node, behaviour: Behaviour, images: Mapping[str, Image]) -> dict[str, int]:
    """What a node has before the run: its services' and warm images, and what its rule preloads."""
    layers = layer_sizes([*node.warm, *(service.image for service in node.services)])
    if preloaded := list(find_rule(behaviour.eviction).preload(images, node.cache - sum(layers.values()))):
        sizes = layer_sizes(images.values())
        layers = {layer: sizes[layer] for layer in preloaded} | layers
    return layers
