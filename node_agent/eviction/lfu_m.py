from node_agent.eviction.lfu import LeastFrequentlyUsed


class FewestBytesServed(LeastFrequentlyUsed):
    """Evicts the layers with the lowest use count × size."""

    def score(self, layer: str, size: int) -> int:
        return super().score(layer, size) * size
