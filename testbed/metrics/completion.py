"""The metrics that every run has."""

from collections import Counter
from collections.abc import Sequence
from math import fsum, isnan

from testbed.outcomes import STATUSES, Outcomes


def mean(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    scenario, start, end = outcomes.scenario, outcomes.start, outcomes.end
    tasks, done = scenario.tasks, outcomes.done()
    last_ends = dict.fromkeys((node.name for node in scenario.nodes), 0.0)
    required = 0
    for task, node, began, ended, pull_end in zip(
        tasks, outcomes.node, start, end, outcomes.pull_end, strict=True
    ):
        if node is not None and ended > last_ends[node]:
            last_ends[node] = ended
        if not (isnan(began) and isnan(pull_end)):
            required += task.image.size
    pulled, counts = sum(outcomes.bytes_pulled), Counter(outcomes.status)
    return {
        "act": mean([end[at] - tasks[at].arrival for at in done]),
        "ams": mean(list(last_ends.values())),
        "makespan": max(last_ends.values()),
        "time_to_start": mean([start[at] - outcomes.ready[at] for at in done]),
        "bytes_pulled": pulled,
        "reuse": 1 - pulled / required if required else None,
        "tasks": len(tasks),
        **{status: counts[status] for status in STATUSES},
    }
