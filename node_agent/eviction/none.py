from collections.abc import Sequence

from node_agent.cache import Cache
from node_agent.eviction.lru import LeastRecentlyUsed
from workloads.model import Image, layer_sizes


class NoCache(LeastRecentlyUsed):
    """No cache: a layer goes when its last user ends."""

    def released(self, cache: Cache, image: Image, now: float) -> Sequence[str]:
        held = layer_sizes(cache.pins)
        return [layer for layer in image.layers if layer not in held and layer in cache.layers]
