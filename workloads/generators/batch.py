from collections.abc import Iterator
from itertools import repeat
from random import Random

from workloads.generators._stream import Stream
from workloads.sources import Context


class Batch(Stream):
    """Every task arrives at time 0."""

    def arrivals(self, context: Context, rng: Random) -> Iterator[float]:
        return repeat(0.0)
