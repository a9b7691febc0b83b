from collections.abc import Container, Sequence

from node_agent.cache import Cache
from node_agent.eviction.lru import LeastRecentlyUsed

FILL = 0.9
"""The ε of the ILR-SA paper's RCCO baseline."""


class Rcco(LeastRecentlyUsed):
    """As lru, but a full cache is emptied until the pull leaves it 90% full (approximation of RCCO's)."""

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        return super().victims(cache, held, needed + cache.capacity - round(FILL * cache.capacity), now)
