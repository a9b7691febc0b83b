"""What the general workload generators share: all but the arrival times."""

from collections.abc import Iterator
from itertools import accumulate, islice
from random import Random

from pydantic import Field

from workloads.draws import Amount, CoresDraw, Number, Positive, SecondsDraw, SizeDraw, default
from workloads.errors import InputError, closest
from workloads.limits import MAX_TASKS
from workloads.model import Task
from workloads.sources import Context, TaskSource

LAST_ARRIVAL = 1e12
"""Seconds. Beyond this a float no longer tells milliseconds apart."""


class Stream(TaskSource):
    count: int = Field(gt=0, le=MAX_TASKS)
    """The number of tasks."""
    zipf: Number = 0
    """The exponent of the images' popularity, over an order drawn by the seed. 0 is uniform."""
    duration: SecondsDraw = default({"uniform": [2, 20]})
    work: SecondsDraw | None = None
    """Core-seconds to burn, in place of holding the quota for `duration`."""
    cpu: CoresDraw = default(1)
    memory: SizeDraw = default("128 MB")
    input: SizeDraw | None = None
    deadline: SecondsDraw | None = None
    resources: dict[str, Amount] = Field(default_factory=dict)

    def arrivals(self, context: Context, rng: Random) -> Iterator[float]:
        raise NotImplementedError

    def tasks(self, context: Context) -> list[Task]:
        if self.work and "duration" in self.model_fields_set:
            raise InputError("give either duration or work; a task that burns work lasts work ÷ cpu")
        offered = {name for node in context.nodes for name in node.resources}
        for name in self.resources:
            if name not in offered:
                raise InputError(f'resources: no node has "{name}"{closest(name, offered)}')
        rng = context.rng
        # Arrivals have their own generator, so that a sweep over the rate keeps the tasks the same.
        arrivals = islice(self.arrivals(context, Random(rng.random())), self.count)
        ranked = rng.sample(list(context.images.values()), len(context.images))
        weights = list(accumulate(rank**-self.zipf for rank in range(1, len(ranked) + 1)))
        images = rng.choices(ranked, cum_weights=weights, k=self.count)
        resources = tuple(self.resources.items())
        tasks = []
        for number, (arrival, image) in enumerate(zip(arrivals, images, strict=True), 1):
            cpu, work = self.cpu(rng), self.work(rng) if self.work else None
            duration = self.duration(rng) if work is None else work / cpu if cpu else 0.0
            task = Task(
                f"t{number}",
                image,
                arrival,
                duration,
                cpu,
                int(self.memory(rng)),
                deadline=self.deadline(rng) if self.deadline else None,
                input=int(self.input(rng)) if self.input else 0,
                work=work,
                resources=resources,
            )
            tasks.append(task)
        if not tasks[-1].arrival < LAST_ARRIVAL:
            raise InputError(f"the last task would arrive after {LAST_ARRIVAL:g} s; raise the rate")
        return tasks


class PacedStream(Stream):
    rate: Positive | None = None
    """Mean tasks per second."""
    load: Positive | None = None
    """In place of `rate`: the share of the cluster's cores that the tasks ask for, such as 0.7."""

    def tasks_per_second(self, context: Context) -> float:
        if self.rate is not None and self.load is None:
            return self.rate
        if self.load is None or self.rate is not None:
            raise InputError("give either rate (tasks per second) or load (a share of all cores)")
        work = self.work.mean if self.work else self.cpu.mean * self.duration.mean
        if not work:
            raise InputError("load needs tasks that use CPU; give a rate")
        return self.load * sum(node.cpu for node in context.nodes) / work
