"""What an eviction rule is. The built-in rules are the modules of `node_agent.eviction`."""

import copy
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Self

from node_agent.cache import Cache
from workloads import plugins
from workloads.model import Image, Node

PACKAGE = "node_agent.eviction"


class Rule:
    """One node's eviction rule. It is deterministic and does no I/O."""

    period: ClassVar[float | None] = None
    """Seconds between calls of `collect`."""

    def __init__(self, node: Node, rng: Random) -> None:
        self.node, self.rng = node, rng

    @classmethod
    def catalogue(cls, images: Mapping[str, Image]) -> Mapping[str, Image]:
        """The images as nodes under this rule store them."""
        return images

    @classmethod
    def preload(cls, images: Mapping[str, Image], room: int) -> Iterable[str]:
        """Layers to put in a cache before the run, within `room` bytes."""
        return ()

    def used(self, image: Image, now: float) -> None:
        """A task, or a warm start, has begun to use the image."""

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        """Layers of at least `needed` bytes to evict, none of them in `held`. There are enough."""
        raise NotImplementedError

    def released(self, cache: Cache, image: Image, now: float) -> Sequence[str]:
        """Layers to evict now that the image's last user has ended."""
        return ()

    def collect(self, cache: Cache, now: float) -> Sequence[str]:
        """Layers to evict at the end of a period."""
        return ()

    def copy(self) -> Self:
        """A rule that changes independently of this one, but draws from the same generator."""
        twin = copy.copy(self)
        vars(twin).update(
            {name: value.copy() for name, value in vars(self).items() if isinstance(value, dict)}
        )
        return twin


def first_enough(layers: Iterable[tuple[str, int]], held: Container[str], needed: int) -> list[str]:
    """The first of these (layer, bytes) pairs outside `held` that together free `needed` bytes."""
    victims = []
    for layer, size in layers:
        if layer not in held:
            victims.append(layer)
            needed -= size
            if needed <= 0:
                break
    return victims


@dataclass(frozen=True, slots=True)
class CachedLayer:
    """A layer that could be evicted."""

    name: str
    size: int
    uses: int
    """Tasks that have used it on this node, including before an earlier eviction."""
    last_used: float
    """When a task last began or ceased to use it."""
    upcoming: int
    """Tasks waiting on this node that will use it."""


class Counting(Rule):
    """A rule that knows each layer's history."""

    def __init__(self, node: Node, rng: Random) -> None:
        super().__init__(node, rng)
        self.uses: dict[str, int] = {}
        self.last_used: dict[str, float] = {}

    def used(self, image: Image, now: float) -> None:
        for layer in image.layers:
            self.uses[layer] = self.uses.get(layer, 0) + 1
            self.last_used[layer] = now

    def released(self, cache: Cache, image: Image, now: float) -> Sequence[str]:
        self.last_used.update(dict.fromkeys(image.layers, now))
        return ()

    def candidates(self, cache: Cache, held: Container[str]) -> Iterator[CachedLayer]:
        """Least recently used first."""
        later = cache.later_uses()
        for name, size in cache.layers.items():
            if name not in held:
                uses, last_used = self.uses.get(name, 0), self.last_used.get(name, 0.0)
                yield CachedLayer(name, size, uses, last_used, later.get(name, 0))


class Asking(Counting):
    """Stands in for a user's rule, which runs in the controller: the node asks it for the victims."""


def find_rule(name: str | None) -> type[Rule]:
    """The built-in rule of this name; with none, the stand-in for a user's rule."""
    return Asking if name is None else plugins.find(PACKAGE, name, Rule, "eviction rule")
