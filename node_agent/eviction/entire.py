from collections.abc import Container, Mapping, Sequence

from node_agent.cache import Cache
from node_agent.eviction.lfu import LeastFrequentlyUsed
from workloads.model import Image


class EntireImages(LeastFrequentlyUsed):
    """Stores each image apart, sharing no layer, and evicts the least frequently used one whole."""

    @classmethod
    def catalogue(cls, images: Mapping[str, Image]) -> Mapping[str, Image]:
        return {name: _apart(image) for name, image in images.items()}

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        doomed = {_owner(layer) for layer in super().victims(cache, held, needed, now)}
        return [layer for layer in cache.layers if _owner(layer) in doomed and layer not in held]


def _apart(image: Image) -> Image:
    names = {layer: f"{image.name}#{at}" for at, layer in enumerate(image.layers)}
    return Image.of(
        image.name, [(names[layer], image.layers[layer]) for layer in image.stack], image.reference
    )


def _owner(layer: str) -> str:
    return layer.rpartition("#")[0]
