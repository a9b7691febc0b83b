from collections.abc import Container, Sequence
from itertools import accumulate
from random import Random

from node_agent.cache import Cache
from node_agent.rules import Rule
from workloads.model import Image, Node

EXACT_LAYERS = 12
"""The search tries at most 2 ** this many sets, about a millisecond's work, during which the link idles."""


class Knapsack(Rule):
    """ILR-SA's phase 3: keeps the layers that save the queued tasks the most bytes.

    A layer is worth its size times the queued tasks that use it. Of equally valuable sets the largest stays.
    Exact for up to 12 unused layers; beyond that, short of the optimum by at most one layer's worth.
    """

    def __init__(self, node: Node, rng: Random) -> None:
        super().__init__(node, rng)
        self._uses: dict[str, int] = {}
        self._queued = 0
        """The tasks that `_uses` counts. Only if others have come is the whole queue read again."""

    def used(self, image: Image, now: float) -> None:
        if self._queued > 0:
            self._queued -= 1
            for layer in image.layers:
                self._uses[layer] = self._uses.get(layer, 0) - 1

    def victims(self, cache: Cache, held: Container[str], needed: int, now: float) -> Sequence[str]:
        if (queued := sum(cache.upcoming.values())) != self._queued:
            self._uses, self._queued = cache.later_uses(), queued
        uses = self._uses
        unused = [(layer, size) for layer, size in cache.layers.items() if size and layer not in held]
        unused.sort(key=lambda entry: (uses.get(entry[0], 0), -entry[1]))
        # One byte of value outweighs all the bytes kept, which therefore only break ties.
        prices = [uses.get(layer, 0) * (cache.used + 1) + 1 for layer, _ in unused]
        return [unused[at][0] for at in cheapest_cover([size for _, size in unused], prices, needed)]


def cheapest_cover(sizes: Sequence[int], prices: Sequence[float], needed: int) -> list[int]:
    """The indices of the cheapest items that make up `needed` bytes: what the knapsack leaves out.

    `prices` are per byte and ascend. Branch and bound, whose first descent is the greedy solution.
    """
    rest = [*accumulate(reversed(sizes), initial=0)][::-1]
    least = sum(size * price for size, price in zip(sizes, prices, strict=True))
    best = list(range(len(sizes)))
    chosen: list[int] = []
    cost: float = 0
    at, left, tries = 0, needed, len(sizes) + 2**EXACT_LAYERS
    while tries:
        if rest[at] >= left and cost + left * prices[at] < least:
            tries -= 1
            size = sizes[at]
            if size < left:
                chosen.append(at)
                left -= size
                cost += size * prices[at]
            elif cost + size * prices[at] < least:
                least, best = cost + size * prices[at], [*chosen, at]
        elif chosen:
            at = chosen.pop()
            left += sizes[at]
            cost -= sizes[at] * prices[at]
        else:
            return best
        at += 1
    return _without_surplus(best, sizes, needed)


def _without_surplus(cover: Sequence[int], sizes: Sequence[int], needed: int) -> list[int]:
    """Takes items back, dearest first, while the rest still make up `needed` bytes."""
    surplus, kept = sum(sizes[at] for at in cover) - needed, []
    for at in reversed(cover):
        if sizes[at] <= surplus:
            surplus -= sizes[at]
        else:
            kept.append(at)
    return kept[::-1]
