"""A measured run's transfers, beside how long the links alone would take. Real seconds and bytes."""

import math
from dataclasses import dataclass

from node_agent import events
from node_agent.uplink import Uplink
from registry.synthesis import MIN_LAYER_BYTES
from testbed.result import Result


@dataclass
class Transfer:
    node: str
    began: float
    blobs: list[int]
    radio: bool
    """It had a channel of its own."""
    seconds: float | None = None
    """None if it failed or was cut short."""
    ideal: float = 0.0
    """Its bytes over its share of the links, had every transfer begun when it really did."""


def transfers(result: Result) -> list[Transfer]:
    scenario, pace = result.scenario, result.scenario.scale.time
    tasks = {task.name: task for task in scenario.tasks}
    found, latest = [], {}
    for time, kind, node, task, _, detail in events.read(result.log):
        if kind in (events.PULL, events.FETCH):
            wanted = [tasks[task].image.layers[layer] for layer in detail] if detail else [tasks[task].input]
            sizes = [max(scenario.scale.bytes(size), MIN_LAYER_BYTES) for size in wanted]
            latest[task] = Transfer(node, time * pace, sizes, kind == events.FETCH and bool(scenario.radio))
            found.append(latest[task])
        elif kind in (events.PULLED, events.FETCHED) and detail is not None:
            latest[task].seconds = time * pace - latest[task].began
    rates = {node.name: scenario.scale.rate(node.bandwidth) for node in scenario.nodes}
    uplink = Uplink[Transfer](scenario.scale.rate(scenario.uplink or 1e30))

    def finish_until(moment: float) -> None:
        while (end := uplink.next_end) < moment:
            transfer = uplink.finish()
            transfer.ideal = end - transfer.began

    for transfer in sorted(
        (t for t in found if t.seconds is not None and not t.radio), key=lambda t: t.began
    ):
        finish_until(transfer.began)
        uplink.begin(transfer.began, sum(transfer.blobs), rates[transfer.node], transfer)
    finish_until(math.inf)
    return found
