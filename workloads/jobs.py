"""Jobs as DAGs of stages, each of which runs as several instances, and the tasks that they become."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field

from workloads.draws import Period
from workloads.errors import InputError
from workloads.limits import MAX_TASKS
from workloads.model import Image, Task
from workloads.sources import TaskSource

MAX_LINKS = 50_000_000
"""Pairs of a task and a parent, each of which the dispatcher tracks."""


class Stage(NamedTuple):
    instances: int
    duration: float
    cpu: float
    """Per instance, as is the memory."""
    memory: int
    parents: tuple[str, ...]


class Job(NamedTuple):
    name: str
    arrival: float
    image: Image
    stages: Mapping[str, Stage]


class JobSource(TaskSource):
    max_instances: int = Field(default=20, gt=0)
    """A stage with more instances runs only this many."""
    max_duration: Period | None = None
    """A longer stage is cut to this time."""

    def expand(self, jobs: list[Job]) -> list[Task]:
        """A task per instance, called job.stage.instance. It follows all instances of its parents."""
        self._check_size(jobs)
        tasks = []
        for job in jobs:
            names = {
                key: [f"{job.name}.{key}.{i + 1}" for i in range(min(stage.instances, self.max_instances))]
                for key, stage in job.stages.items()
            }
            for key, (_, duration, cpu, memory, parents) in job.stages.items():
                after = tuple([name for parent in parents for name in names[parent]])
                duration = min(duration, self.max_duration or duration)
                tasks += [
                    Task(name, job.image, job.arrival, duration, cpu, memory, job=job.name, after=after)
                    for name in names[key]
                ]
        return tasks

    def _check_size(self, jobs: list[Job]) -> None:
        tasks = links = 0
        for job in jobs:
            counts = {key: min(stage.instances, self.max_instances) for key, stage in job.stages.items()}
            tasks += sum(counts.values())
            links += sum(counts[key] * counts[p] for key, stage in job.stages.items() for p in stage.parents)
        for count, limit, noun in (tasks, MAX_TASKS, "tasks"), (links, MAX_LINKS, "dependencies"):
            if count > limit:
                raise InputError(
                    f"the jobs make {count:,} {noun}, and the limit is {limit:,}; "
                    "take fewer jobs or lower max_instances"
                )
