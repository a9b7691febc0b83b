"""Metrics for runs with a horizon, where `act` flatters a policy that leaves long jobs unfinished."""

from collections.abc import Hashable
from math import fsum, isnan

from testbed.metrics.completion import mean
from testbed.outcomes import Outcomes


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    """A task that arrived before the horizon and has not ended counts at its age when the run stopped."""
    horizon, stop = outcomes.scenario.horizon, outcomes.last_time
    if horizon is None:
        return {}
    by_type: dict[Hashable, list[float]] = {}
    arrived = started = 0
    for task, status, start, end in zip(
        outcomes.scenario.tasks, outcomes.status, outcomes.start, outcomes.end, strict=True
    ):
        if task.arrival < horizon and task.arrival <= stop:
            arrived += 1
            started += not isnan(start)
            if status in ("done", "unfinished"):
                times = by_type.setdefault((task.cpu, task.memory, task.resources, task.service), [])
                times.append((end if status == "done" else stop) - task.arrival)
    return {
        "mean_completion": mean([time for times in by_type.values() for time in times]),
        "type_mean_completion": mean([fsum(times) / len(times) for times in by_type.values()]),
        "hosting_ratio": started / arrived if arrived else None,
    }
