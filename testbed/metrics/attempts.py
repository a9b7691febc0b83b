"""Work that was lost with a node or done twice, and the time that data objects took."""

from node_agent import events
from testbed.metrics.completion import mean
from testbed.outcomes import Outcomes


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    if outcomes.scenario.faults or outcomes.lost:
        metrics["lost_attempts"] = outcomes.lost
    if outcomes.runs is not None:
        metrics |= {
            "runs": outcomes.runs.total(),
            "duplicate_runs": outcomes.runs.total() - len(outcomes.runs),
        }
    if outcomes.scenario.sharing.objects:
        for kind in (events.READ, events.WRITE):
            metrics[f"{kind}_seconds"] = mean([move["seconds"] for move in outcomes.moves[kind]])
    return metrics
