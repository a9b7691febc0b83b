"""What the generators share that fill a span of time, where the others make a number of tasks."""

from collections.abc import Iterator
from random import Random

from workloads.draws import Period
from workloads.errors import InputError
from workloads.limits import MAX_TASKS
from workloads.sources import TaskSource


class Span(TaskSource):
    span: Period
    """Tasks arrive from time 0 until this time."""

    def check_size(self, rate: float) -> None:
        if rate * self.span > MAX_TASKS:
            raise InputError(
                f"about {rate * self.span:,.0f} tasks would arrive, and the limit is {MAX_TASKS:,}; "
                "lower the rate or the span"
            )

    def arrivals(self, rate: float, rng: Random) -> Iterator[float]:
        """A Poisson process. It has its own generator, so that a sweep over the rate keeps the tasks."""
        own, now = Random(rng.random()), 0.0
        while rate and (now := now + own.expovariate(rate)) < self.span:
            yield now
