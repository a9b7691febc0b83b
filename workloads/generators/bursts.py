from collections.abc import Iterator
from itertools import repeat
from random import Random

from workloads.draws import NumberDraw, default
from workloads.generators._stream import PacedStream
from workloads.sources import Context


class Bursts(PacedStream):
    """Tasks arrive in groups, the first at time 0, with exponential gaps between groups."""

    size: NumberDraw = default(10)
    """Tasks per burst."""

    def arrivals(self, context: Context, rng: Random) -> Iterator[float]:
        now, rate = 0.0, self.tasks_per_second(context) / max(1, self.size.mean)
        while True:
            yield from repeat(now, min(self.count, max(1, round(self.size(rng)))))
            now += rng.expovariate(rate)
