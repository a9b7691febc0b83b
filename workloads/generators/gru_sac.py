"""The images and requests of GRU-SAC's experiments, with the values of its authors' code.

That code has no units. Here 100 of its cycles are a core-second, a slot is a second, sizes are megabytes
and memory is in gigabytes.
"""

from random import Random
from typing import Self

from pydantic import Field, model_validator

from workloads.draws import Number, NumberDraw, Period, SecondsDraw, SizeDraw, default
from workloads.errors import InputError
from workloads.limits import MAX_IMAGES, MAX_TASKS
from workloads.model import Image, Task
from workloads.sources import Context, ImageSource, TaskSource


class OneLayerImages(ImageSource):
    """Images that share nothing."""

    count: int = Field(default=50, gt=0, le=MAX_IMAGES)
    size: SizeDraw = default({"uniform": ["3 MB", "15 MB"]})

    def images(self, rng: Random) -> dict[str, Image]:
        names = [f"service-{number}" for number in range(1, self.count + 1)]
        return {name: Image.of(name, [(name, int(self.size(rng)))]) for name in names}


class SlottedRequests(TaskSource):
    """A few requests in each slot. They ask for no cores, so the scenario must split its nodes' CPU."""

    slots: int = Field(default=2000, gt=0, le=MAX_TASKS)
    every: Period = 1
    """Seconds between slots."""
    least: int = Field(default=2, ge=0)
    """With `most`, the bounds on a slot's number of requests."""
    most: int = Field(default=20, gt=0)
    spread: Number = 0.16
    """Popularity is a bell around the middle image, with this share of the catalogue as its deviation."""
    work: SecondsDraw = default({"uniform": [1.5, 2.5]})
    """Core-seconds."""
    deadline: SecondsDraw = default({"choice": [3, 4, 5]})
    memory: SizeDraw = default({"uniform": ["0 GB", "10 GB"]})
    input: SizeDraw = default({"uniform": ["0 kB", "10 kB"]})
    coordinate: NumberDraw = default({"uniform": [0, 100]})
    """Metres, drawn for x and for y."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.least > self.most:
            raise InputError(f"least is {self.least}, above most ({self.most})")
        if self.slots * self.most > MAX_TASKS:
            raise InputError(f"slots × most is above {MAX_TASKS:,} tasks, which is the limit")
        return self

    def tasks(self, context: Context) -> list[Task]:
        rng, images = context.rng, list(context.images.values())
        tasks: list[Task] = []
        for slot in range(self.slots):
            arrival = round(slot * self.every, 9)
            for _ in range(rng.randint(self.least, self.most)):
                index = int(rng.gauss(len(images) // 2, self.spread * len(images)))
                work = self.work(rng)
                task = Task(
                    f"t{len(tasks) + 1}",
                    images[index] if 0 <= index < len(images) else rng.choice(images),
                    arrival,
                    duration=work,
                    cpu=0.0,
                    memory=int(self.memory(rng)),
                    deadline=self.deadline(rng),
                    input=int(self.input(rng)),
                    work=work,
                    position=(self.coordinate(rng), self.coordinate(rng)),
                )
                tasks.append(task)
        return tasks
