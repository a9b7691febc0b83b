"""Who shares which layers."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from workloads.model import Image, layer_sizes


class Group(NamedTuple):
    """The layers that exactly these images have."""

    images: tuple[str, ...]
    layers: int
    size: int


def groups(images: Collection[Image]) -> list[Group]:
    """Every layer is in one group. The most widely shared come first."""
    holders = defaultdict(list)
    for image in images:
        for layer in image.layers:
            holders[layer].append(image.name)
    sizes = defaultdict(list)
    for layer, size in layer_sizes(images).items():
        sizes[tuple(holders[layer])].append(size)
    found = [Group(names, len(own), sum(own)) for names, own in sizes.items()]
    return sorted(found, key=lambda group: (-len(group.images), -group.size))
