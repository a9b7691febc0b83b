import math
from operator import attrgetter
from random import Random

from pydantic import Field

from workloads.draws import Amount, Cores, Number, Period, SecondsDraw, Size
from workloads.generators._span import Span
from workloads.model import Task
from workloads.sources import Context, Settings


class VmType(Settings):
    cpu: Cores
    memory: Size
    resources: dict[str, Amount] = Field(default_factory=dict)
    rate: Number
    """Mean jobs per second."""
    duration: SecondsDraw


class Vms(Span):
    """Jobs of a few fixed sizes, each size with its own Poisson arrivals, as in SJF-QMW's paper."""

    types: list[VmType] = Field(min_length=1)
    step: Period | None = None
    """Arrivals are rounded up to a multiple of it, so that a job is timed from the slot after it came."""

    def tasks(self, context: Context) -> list[Task]:
        self.check_size(sum(kind.rate for kind in self.types))
        tasks, images = [], list(context.images.values())
        for index, kind in enumerate(self.types, 1):
            # A generator per type, so that a change to one leaves the others' jobs alone.
            rng = Random(context.rng.random())
            image, resources = rng.choice(images), tuple(kind.resources.items())
            for number, arrival in enumerate(self.arrivals(kind.rate, rng), 1):
                if self.step:
                    arrival = round(math.ceil(arrival / self.step) * self.step, 9)
                name, duration = f"v{index}-{number}", kind.duration(rng)
                tasks.append(Task(name, image, arrival, duration, kind.cpu, kind.memory, resources=resources))
        return sorted(tasks, key=attrgetter("arrival"))
