from collections.abc import Container, Sequence
from random import Random

from node_agent.cache import Cache
from node_agent.rules import Rule, first_enough
from workloads.model import Image, Node


class LeastFrequentlyUsed(Rule):
    """Evicts the layers that the fewest tasks have used on this node, even before an earlier eviction."""

    def __init__(self, node: Node, rng: Random) -> None:
        super().__init__(node, rng)
        self.uses: dict[str, int] = {}

    def used(self, image: Image, now: float) -> None:
        for layer in image.layers:
            self.uses[layer] = self.uses.get(layer, 0) + 1

    def score(self, layer: str, size: int) -> int:
        """The lowest goes first; among equals, the least recently used."""
        return self.uses.get(layer, 0)

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        return first_enough(sorted(cache.layers.items(), key=lambda entry: self.score(*entry)), held, needed)
