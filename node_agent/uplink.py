"""Transfers that share an uplink max-min fairly, each within its own link's rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Tier(Generic[T]):
    """The transfers on links of one rate. They all move at one speed, so one counter tracks them."""

    speed: float = 0.0
    moved: float = 0.0
    ends: list[tuple[float, int, T]] = field(default_factory=list)


class Uplink(Generic[T]):
    def __init__(self, rate: float) -> None:
        self._rate, self._now, self._serial = rate, 0.0, 0
        self._tiers: dict[float, _Tier[T]] = {}
        self._first: float = 0.0
        self.next_end = math.inf

    def begin(self, now: float, size: float, link: float, transfer: T) -> None:
        self._move(now)
        tier = self._tiers.setdefault(link, _Tier())
        self._serial += 1
        heappush(tier.ends, (tier.moved + size, self._serial, transfer))
        self._share()

    @property
    def next_transfer(self) -> T:
        """The one that ends at `next_end`."""
        return self._tiers[self._first].ends[0][2]

    def finish(self) -> T:
        """Removes and returns the transfer that ends at `next_end`."""
        self._move(self.next_end)
        tier = self._tiers[self._first]
        _, _, transfer = heappop(tier.ends)
        if not tier.ends:
            del self._tiers[self._first]
        self._share()
        return transfer

    def withdraw(self, now: float, chosen: Callable[[T], bool]) -> list[tuple[float, T]]:
        """Removes the chosen transfers. Returns each with the bytes that it has left."""
        self._move(now)
        taken = []
        for link, tier in list(self._tiers.items()):
            if own := [(max(0.0, end - tier.moved), each) for end, _, each in tier.ends if chosen(each)]:
                taken += own
                tier.ends = [entry for entry in tier.ends if not chosen(entry[2])]
                heapify(tier.ends)
                if not tier.ends:
                    del self._tiers[link]
        self._share()
        return taken

    def _move(self, now: float) -> None:
        for tier in self._tiers.values():
            tier.moved += tier.speed * (now - self._now)
        self._now = now

    def _share(self) -> None:
        left, takers = self._rate, sum(len(tier.ends) for tier in self._tiers.values())
        self.next_end = math.inf
        for link in sorted(self._tiers):
            tier = self._tiers[link]
            tier.speed = min(link, left / takers)
            left -= tier.speed * len(tier.ends)
            takers -= len(tier.ends)
            end = self._now + max(0.0, tier.ends[0][0] - tier.moved) / tier.speed
            if end < self.next_end:
                self.next_end, self._first = end, link
