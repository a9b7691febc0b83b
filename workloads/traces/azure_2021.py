"""The Azure Functions Invocation Trace 2021: a row per invocation, with its end and its duration."""

from collections.abc import Iterator
from heapq import nsmallest
from random import Random
from sys import intern

from pydantic import Field

from workloads import units
from workloads.draws import CoresDraw, Positive, Seconds, SizeDraw, default
from workloads.errors import InputError
from workloads.limits import MAX_TASKS
from workloads.model import Image, Task
from workloads.sources import Context, TaskSource
from workloads.tables import Column, Table

COLUMNS = {
    "app": Column(filled=True),
    "func": Column(filled=True),
    "end_timestamp": Column(units.seconds, filled=True),
    "duration": Column(units.seconds, filled=True),
}


class Azure2021(TaskSource):
    """A task per invocation. The trace has no images or demands, so each function draws its own."""

    file: str
    start: Seconds = 0
    """Invocations that began before this time of the trace are left out."""
    count: int | None = Field(default=None, gt=0, le=MAX_TASKS)
    """Takes only the earliest so many."""
    speed: Positive = 1
    """Divides the gaps between arrivals. Durations stay."""
    cpu: CoresDraw = default(1)
    memory: SizeDraw = default("128 MB")

    def tasks(self, context: Context) -> list[Task]:
        path = context.folder / self.file
        table, rows = Table(path, COLUMNS, max_rows=None if self.count else MAX_TASKS), 0

        def invocations() -> Iterator[tuple[float, str, str, float]]:
            nonlocal rows
            for row in table:
                rows += 1
                began = round(row["end_timestamp"] - row["duration"], 9)
                if began >= self.start or not self.start:
                    yield began, intern(row["app"]), intern(row["func"]), row["duration"]

        taken = nsmallest(self.count, invocations()) if self.count else sorted(invocations())
        if not taken:
            raise InputError(f"{path.name} has no invocation that begins at {self.start:g} s or later")
        salt, images, tasks = context.rng.random(), list(context.images.values()), []
        functions: dict[tuple[str, str], tuple[Image, float, int]] = {}
        for number, (began, app, func, duration) in enumerate(taken, 1):
            # A function's name is unique only within its app. Its draws do not depend on the rows taken.
            if (app, func) not in functions:
                rng = Random(f"{salt} {app} {func}")
                functions[app, func] = rng.choice(images), self.cpu(rng), int(self.memory(rng))
            image, cpu, memory = functions[app, func]
            tasks.append(Task(f"f{number}", image, (began - taken[0][0]) / self.speed, duration, cpu, memory))
        context.notes.append(
            f"{path.name}: took {len(tasks):,} of {rows:,} invocations, of {len(functions):,} functions"
        )
        return tasks
