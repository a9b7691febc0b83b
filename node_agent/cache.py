"""Which layers a node has, and which of them are in use."""

from collections.abc import Iterable, Mapping

from workloads.model import Image


class Cache:
    __slots__ = ("capacity", "layers", "pins", "upcoming", "used")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.layers: dict[str, int] = {}
        """Bytes by layer, least recently used first."""
        self.pins: dict[Image, int] = {}
        """The tasks and services that use each image. Their layers cannot be evicted."""
        self.upcoming: dict[Image, int] = {}
        """The tasks on this node that will use each image and have not pinned it yet."""

    def copy(self) -> "Cache":
        twin = Cache.__new__(Cache)
        twin.capacity, twin.used = self.capacity, self.used
        twin.layers, twin.pins, twin.upcoming = self.layers.copy(), self.pins.copy(), self.upcoming.copy()
        return twin

    def add(self, layers: Mapping[str, int]) -> None:
        """Adds layers that are not here yet."""
        self.layers.update(layers)
        self.used += sum(layers.values())

    def remove(self, layers: Iterable[str]) -> None:
        self.used -= sum(map(self.layers.pop, layers))

    def pin(self, image: Image) -> None:
        """One of the upcoming tasks begins to use its image."""
        self.pins[image] = self.pins.get(image, 0) + 1
        if (left := self.upcoming[image] - 1) > 0:
            self.upcoming[image] = left
        else:
            del self.upcoming[image]

    def unpin(self, image: Image) -> bool:
        """Returns whether that was the image's last user."""
        if (left := self.pins[image] - 1) > 0:
            self.pins[image] = left
            return False
        del self.pins[image]
        layers = self.layers
        # Top first, so that of one image's layers the base, which others may share, goes last.
        for layer in reversed(image.stack):
            if layer in layers:
                layers[layer] = layers.pop(layer)
        return True

    def later_uses(self) -> dict[str, int]:
        """How many upcoming tasks use each layer. Layers that none uses are left out."""
        uses: dict[str, int] = {}
        for image, tasks in self.upcoming.items():
            for layer in image.layers:
                uses[layer] = uses.get(layer, 0) + tasks
        return uses
