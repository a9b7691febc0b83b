"""Batch jobs shaped like those of Alibaba's cluster trace of 2018.

The constants aim at these statistics of 332 of its DAG jobs: 4 stages at the median and 11 at the 90th
percentile; 38% of stages without a parent and 49% with one; 62% with one instance and 15% with over 20;
3 / 7 / 35 / 222 s at the 25th / 50th / 75th / 90th percentile, and longer where there are many instances.
"""

import math
from random import Random

from pydantic import Field

from workloads.draws import SecondsDraw, default
from workloads.jobs import Job, JobSource, Stage
from workloads.limits import MAX_TASKS
from workloads.model import Task
from workloads.sources import Context

MOST_STAGES, LONGEST = 60, 2000
PARENTS = (31, 52, 10, 5, 2)
"""The percentage of later stages with 0, 1, 2, 3 and 4 parents."""
CORES = {1.0: 59, 0.5: 41}
MEGABYTES = {200: 27, 300: 27, 400: 24, 500: 15, 600: 7}
"""On machines of 100 GB: the trace gives memory as a percentage."""


class Jobs(JobSource):
    """DAG jobs whose stages have instances."""

    count: int = Field(gt=0, le=MAX_TASKS // 10)
    """The number of jobs."""
    gap: SecondsDraw = default({"exponential": 30})
    """The time from one job's arrival to the next. The first arrives at 0."""

    def tasks(self, context: Context) -> list[Task]:
        rng, images = context.rng, list(context.images.values())
        gaps, arrival, jobs = Random(rng.random()), 0.0, []
        for number in range(1, self.count + 1):
            size = min(2 + int(rng.lognormvariate(math.log(2), 1.2)), MOST_STAGES)
            stages = {str(index + 1): _stage(rng, index, index + 1 == size) for index in range(size)}
            jobs.append(Job(f"j{number}", arrival, rng.choice(images), stages))
            arrival += self.gap(gaps)
        return self.expand(jobs)


def _stage(rng: Random, earlier: int, last: bool) -> Stage:
    (fan_in,) = rng.choices(range(len(PARENTS)), PARENTS)
    parents = sorted(rng.sample(range(1, earlier + 1), min(max(fan_in, last), earlier)))
    instances = 1 if rng.random() < 0.62 else 2 + int(rng.lognormvariate(math.log(11), 2.2))
    deviation = rng.gauss(0.5 if instances > 1 else -0.3, 0.92)
    duration = min(math.ceil(7 * math.exp(deviation * (2.5 if deviation > 0 else 1.6))), LONGEST)
    (cpu,) = rng.choices(list(CORES), list(CORES.values()))
    (megabytes,) = rng.choices(list(MEGABYTES), list(MEGABYTES.values()))
    return Stage(instances, float(duration), cpu, megabytes * 10**6, tuple(map(str, parents)))
