from itertools import accumulate

from pydantic import ConfigDict, Field

from workloads.draws import Positive, SecondsDraw, SizeDraw
from workloads.errors import InputError, closest
from workloads.generators._span import Span
from workloads.model import Task
from workloads.sources import Context, Settings


class Mix(Settings):
    """The requests to one service."""

    duration: SecondsDraw
    weight: Positive = 1
    """Its share of the requests, against the other services' weights."""
    input: SizeDraw | None = None


class Requests(Span):
    """Requests to the scenario's services, with exponential gaps."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    rate: Positive
    """Mean requests per second, to all services together."""
    services: dict[str, Mix] = Field(min_length=1)

    def tasks(self, context: Context) -> list[Task]:
        self.check_size(self.rate)
        for name in self.services:
            if name not in context.services:
                raise InputError(f'service "{name}" is not in the scenario{closest(name, context.services)}')
        rng, tasks = context.rng, []
        mixes = [(context.services[name], mix) for name, mix in self.services.items()]
        weights = list(accumulate(mix.weight for _, mix in mixes))
        for number, arrival in enumerate(self.arrivals(self.rate, rng), 1):
            ((service, mix),) = rng.choices(mixes, cum_weights=weights)
            request = Task(
                f"r{number}",
                service.image,
                arrival,
                mix.duration(rng),
                service.cpu,
                service.memory,
                deadline=service.target,
                input=int(mix.input(rng)) if mix.input else 0,
                service=service,
            )
            tasks.append(request)
        return tasks
