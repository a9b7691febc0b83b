from collections.abc import Container, Sequence

from node_agent.cache import Cache
from node_agent.rules import Rule, first_enough


class LeastRecentlyUsed(Rule):
    """Evicts the layers that have been unused the longest."""

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        return first_enough(cache.layers.items(), held, needed)
