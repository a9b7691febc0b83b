from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

from node_agent.eviction.knapsack import cheapest_cover
from node_agent.eviction.lfu_m import FewestBytesServed
from workloads.model import Image, layer_sizes


class Oiss(FewestBytesServed):
    """Preloads the layers with the most children in the layer tree, by knapsack; then evicts as lfu-m.

    Preloading takes no time in a run. Its bytes are reported apart, as `bytes_preloaded`.
    """

    @classmethod
    def preload(cls, images: Mapping[str, Image], room: int) -> Iterable[str]:
        sizes = layer_sizes(images.values())
        edges = dict.fromkeys(edge for image in images.values() for edge in pairwise(image.layers))
        children = Counter(parent for parent, _ in edges)
        worth = {layer: count / sizes[layer] for layer, count in children.items() if sizes[layer]}
        ranked = sorted(worth, key=worth.__getitem__)
        excess = sum(sizes[layer] for layer in ranked) - room
        if excess <= 0:
            return ranked
        left_out = set(cheapest_cover([sizes[layer] for layer in ranked], sorted(worth.values()), excess))
        return [layer for at, layer in enumerate(ranked) if at not in left_out]
