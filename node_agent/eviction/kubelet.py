from collections import Counter
from collections.abc import Container, Sequence
from random import Random

from node_agent.cache import Cache
from node_agent.rules import Rule, first_enough
from workloads.model import Image, Node, layer_sizes

# The kubelet's defaults: imageGCHighThresholdPercent, imageGCLowThresholdPercent and imageMinimumGCAge.
HIGH_PERCENT, LOW_PERCENT, MINIMUM_AGE = 85, 80, 120.0


class Kubelet(Rule):
    """Kubernetes' image collection: whole unused images, least recently used first, from 85% full to 80%.

    It counts an image at its reported size, so with shared layers it gains less than it thinks. Unlike the
    kubelet, it also runs when a pull would not fit, and then goes on until the pull does.
    """

    period = 300.0

    def __init__(self, node: Node, rng: Random) -> None:
        super().__init__(node, rng)
        self.first_seen: dict[Image, float] = {}
        """The node's images, least recently used first."""

    def used(self, image: Image, now: float) -> None:
        self.first_seen[image] = self.first_seen.pop(image, now)

    def released(self, cache: Cache, image: Image, now: float) -> Sequence[str]:
        self.used(image, now)
        return ()

    def collect(self, cache: Cache, now: float) -> Sequence[str]:
        if cache.used * 100 <= cache.capacity * HIGH_PERCENT:
            return ()
        return self._delete(cache, layer_sizes(cache.pins), cache.used, 0, now)

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        return self._delete(cache, held, cache.capacity + needed, needed, now)

    def _delete(self, cache: Cache, held: Container[str], usage: int, needed: int, now: float) -> list[str]:
        """Deletes images to bring `usage` to the low mark on paper, and to free `needed` bytes in fact."""
        excess, seen = usage - cache.capacity * LOW_PERCENT // 100, self.first_seen
        for image in [image for image in seen if image not in cache.pins]:
            if not image.layers.keys() <= cache.layers.keys():  # its pull failed
                del seen[image]
        users = Counter([layer for image in seen for layer in image.layers])
        victims = []
        if needed:
            victims = first_enough((e for e in cache.layers.items() if e[0] not in users), held, needed)
            needed -= sum(cache.layers[layer] for layer in victims)
        unused = [
            (now - since < MINIMUM_AGE, image) for image, since in seen.items() if image not in cache.pins
        ]
        for young, image in sorted(unused, key=lambda entry: entry[0]):
            if needed <= 0 and (young or excess <= 0):
                break
            del seen[image]
            excess -= image.size
            for layer, size in image.layers.items():
                users[layer] -= 1
                if not users[layer] and layer not in held:
                    victims.append(layer)
                    needed -= size
        return victims
