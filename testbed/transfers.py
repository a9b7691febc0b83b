"""A measured run's transfers, beside how long the links alone would take. Real seconds and bytes."""

import math
from collections import Counter
from dataclasses import dataclass

from node_agent import events
from node_agent.uplink import Uplink
from registry.synthesis import MIN_LAYER_BYTES
from testbed.result import Result
from workloads import faults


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
    disturbed: bool = False
    """An outage that the scenario asked for makes `ideal` meaningless."""


def transfers(result: Result) -> list[Transfer]:
    scenario, pace = result.scenario, result.scenario.scale.time
    tasks = {task.name: task for task in scenario.tasks}
    nodes = {node.name: node for node in scenario.nodes}
    found, latest, sent, sharers = [], {}, {}, Counter[tuple[str, float]]()
    for time, kind, node, task, _, detail in events.read(result.log):
        if kind == events.DISPATCH:
            sent[task] = node, time
            sharers[node, time] += 1
        elif kind in (events.PULL, events.FETCH):
            # A node of another platform pulls blobs of its own.
            platform = result.info.get("agents", {}).get(node, {}).get("platform")
            own, layers = result.info.get("layer_bytes", {}).get(platform, {}), tasks[task].image.layers
            wanted = [scenario.scale.bytes(own.get(layer, layers[layer])) for layer in detail or ()]
            sizes = [
                max(size, MIN_LAYER_BYTES) for size in wanted or [scenario.real_input(tasks[task].input)]
            ]
            found.append(Transfer(node, time * pace, sizes, kind == events.FETCH and bool(scenario.radio)))
            if scenario.radio and found[-1].radio:
                rate = scenario.radio.rate(tasks[task], nodes[node], sharers[sent[task]])
                found[-1].ideal = tasks[task].input / rate * pace
            latest[task, node] = found[-1]
        elif kind in (events.PULLED, events.FETCHED) and detail is not None:
            latest[task, node].seconds = time * pace - latest[task, node].began
    _share_links(result, [t for t in found if t.seconds is not None and not t.radio])
    if scenario.faults:
        _mark_disturbed(result, found)
    return found


def _share_links(result: Result, finished: list[Transfer]) -> None:
    scenario, scale = result.scenario, result.scenario.scale
    rates = {node.name: scale.rate(node.bandwidth) for node in scenario.nodes}
    uplink = Uplink[Transfer](scale.rate(scenario.uplink or 1e30))

    def finish_until(moment: float) -> None:
        while (end := uplink.next_end) < moment:
            transfer = uplink.finish()
            transfer.ideal = end - transfer.began

    def change(moment: float, node: str, rate: float) -> None:
        rates[node] = rate
        for left, transfer in uplink.withdraw(moment, lambda transfer: transfer.node == node):
            uplink.begin(moment, left, rate, transfer)

    moments: list[tuple[float, faults.Fault | Transfer]] = [(t.began, t) for t in finished]
    moments += [(fault.at * scale.time, fault) for fault in scenario.faults if fault.kind == faults.BANDWIDTH]
    for moment, what in sorted(moments, key=lambda entry: entry[0]):
        finish_until(moment)
        if isinstance(what, Transfer):
            uplink.begin(moment, sum(what.blobs), rates[what.node], what)
        else:
            change(moment, what.node or "", scale.rate(what.value))
    finish_until(math.inf)


def _mark_disturbed(result: Result, found: list[Transfer]) -> None:
    scenario, pace = result.scenario, result.scenario.scale.time
    breaks = [fault for fault in scenario.faults if fault.kind not in (faults.BANDWIDTH, faults.LOAD)]
    outages = {node.name: faults.outages(breaks, node.name) for node in scenario.nodes}
    for transfer in found:
        end = transfer.began + (transfer.seconds or 0)
        # After an outage, TCP may wait for as long again before it tries.
        met = any(a * pace <= end and transfer.began < (2 * b - a) * pace for a, b in outages[transfer.node])
        # Behind an uplink, what happens to one node's transfers changes the others' shares.
        transfer.disturbed = met or bool(breaks and scenario.uplink)
