from collections.abc import Iterator
from random import Random

from workloads.generators._stream import PacedStream
from workloads.sources import Context


class Poisson(PacedStream):
    """Tasks arrive one at a time, with exponential gaps."""

    def arrivals(self, context: Context, rng: Random) -> Iterator[float]:
        now, rate = 0.0, self.tasks_per_second(context)
        while True:
            now += rng.expovariate(rate)
            yield now
