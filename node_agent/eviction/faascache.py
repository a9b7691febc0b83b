from collections.abc import Container, Sequence
from random import Random

from node_agent.cache import Cache
from node_agent.eviction.lfu import LeastFrequentlyUsed
from workloads.model import Image, Node


class FaasCache(LeastFrequentlyUsed):
    """Greedy-dual priorities, as in FaasCache (Fuerst and Sharma, 2021): LFU in which old uses fade.

    A use sets a layer's priority to clock + count × cost / size. Ours: the cost is the pull time, so
    cost / size is the same for all of a node's layers, and serves as the unit.
    """

    def __init__(self, node: Node, rng: Random) -> None:
        super().__init__(node, rng)
        self.clock = 0
        self.priorities: dict[str, int] = {}

    def used(self, image: Image, now: float) -> None:
        super().used(image, now)
        for layer in image.layers:
            self.priorities[layer] = self.clock + self.uses[layer]

    def score(self, layer: str, size: int) -> int:
        return self.priorities.get(layer, 0)

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        victims = super().victims(cache, held, needed, now)
        self.clock = max(self.priorities.pop(layer, 0) for layer in victims)
        for layer in victims:
            self.uses.pop(layer, None)
        return victims
