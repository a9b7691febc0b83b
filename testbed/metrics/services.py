"""Utility, cost and reward as in OJTS's paper, for scenarios with services."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from math import fsum, inf

from controller.utility import JOB_TARGET, job_utility, request_utility
from testbed.outcomes import Outcomes
from workloads.model import Task

LEAST_DURATION = 0.001
"""The cost divides by a duration, so a shorter one counts as this."""


def cost_rate(duration: float, request: bool) -> float:
    """What a request, or a job with this critical path, costs for each second that it is unfinished."""
    return (1 + 1 / max(duration, LEAST_DURATION)) / (JOB_TARGET if request else 1) / 2


def critical_path(job: Sequence[Task]) -> float:
    tasks, ends = {task.name: task for task in job}, dict[str, float]()
    for name in TopologicalSorter({task.name: task.after for task in job}).static_order():
        if task := tasks.get(name):
            ends[name] = task.duration + max([ends.get(parent, 0) for parent in task.after], default=0)
    return max(ends.values())


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    """Work that is not done earns the least, and costs until the run stops."""
    tasks, stop = outcomes.scenario.tasks, outcomes.last_time
    if not any(node.services for node in outcomes.scenario.nodes):
        return {}
    ends = [
        end if status == "done" else inf for end, status in zip(outcomes.end, outcomes.status, strict=True)
    ]
    utilities, costs = list[float](), list[float]()
    jobs: dict[str | int, list[int]] = {}
    for at, task in enumerate(tasks):
        if task.service is None:
            jobs.setdefault(task.job or at, []).append(at)
        elif task.arrival <= stop:
            target = next(limit for limit in (task.deadline, task.service.target, inf) if limit is not None)
            utilities.append(request_utility(ends[at] - task.arrival, target) if ends[at] < inf else -1)
            costs.append((min(ends[at], stop) - task.arrival) * cost_rate(task.duration, request=True))
    for places in jobs.values():
        job = [tasks[at] for at in places]
        arrival, end = min(task.arrival for task in job), max(ends[at] for at in places)
        if arrival <= stop:
            utilities.append(job_utility(end - arrival))
            costs.append((min(end, stop) - arrival) * cost_rate(critical_path(job), request=False))
    utility, cost = fsum(utilities), fsum(costs)
    return {"utility": utility, "cost": cost, "reward": utility - cost}
