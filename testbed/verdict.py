"""Whether a measured run's timings can be trusted. Each check gives its reasons for doubt, or none."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from node_agent import events
from node_agent.runtime.limits import task_period
from testbed.invariants import violations
from testbed.phases import start_delays
from testbed.result import Result
from testbed.transfers import Transfer, transfers
from workloads import faults

SATURATED_CPU, SATURATED_DISK = 0.9, 0.3
"""The shares of a host's core time, busy and waiting for the disk, from which it is the bottleneck."""
SATURATED_SHARE, SATURATED_SAMPLES = 0.2, 3
"""It counts once it lasts for more than this share of a node's samples, and for at least this many."""
FULL_DISK = 1_000_000
"""A disk with fewer free bytes is full."""
SLOW_START = 0.25
"""Real seconds. A healthy node starts a container in a tenth of that."""
LINK_TOLERANCE = 0.05
PULL_ALLOWANCE, LAYER_ALLOWANCE = 0.01, 0.002
"""Real seconds of fixed cost, per transfer and per blob, that are not held against a link."""
HEADER_ALLOWANCE = 2000
"""Bytes per blob, for HTTP and for the packets that a new connection or a TLS record adds."""
QUOTA_TOLERANCE, QUOTA_SHARE = 0.1, 0.1
"""A burn may miss its length by the first (and two periods); the second share of burns may miss more."""
CLOCK_TOLERANCE, CLOCK_FLOOR = 0.01, 0.005
"""Of the run's length, and in real seconds: an uncertainty above both is too much."""


def judge(result: Result) -> dict[str, Any]:
    """The verdict's part of run.json."""
    pace, counters = result.scenario.scale.time, result.info.get("counters", {})
    moved, delays = transfers(result), [delay * pace for delay in start_delays(result).values()]
    lossy = {node.name for node in result.scenario.nodes if node.loss or node.jitter}
    latencies = {node.name: node.latency * pace for node in result.scenario.nodes if node.shaped}
    steady = [transfer for transfer in moved if transfer.node not in lossy and not transfer.disturbed]
    # Their bytes were dropped, sent twice, or pulled on coming back.
    troubled = {f.node for f in result.scenario.faults if f.kind not in (faults.BANDWIDTH, faults.LOAD)}
    counted = {} if None in troubled else {node: c for node, c in counters.items() if node not in troubled}
    by_node = samples(result)
    broken = violations(result)
    reasons = [
        *result.info["faults"],
        *saturation(by_node),
        *full_disks(by_node),
        *slow_starts(delays),
        *link_rates([transfer for transfer in steady if transfer.node in latencies], latencies),
        *link_counts(steady, counted),
        *quotas(burns(result)),
        *clocks(result.info["clock_uncertainty"] * pace, result.outcomes.last_time * pace),
        *failed_transfers(result),
        *(f"an invariant broke: {violation}" for violation in broken[:3]),
    ]
    return {
        "reasons": reasons,
        "fixed_costs": fixed_costs(result, moved, delays),
        "real_bytes": {
            "blobs": sum(sum(transfer.blobs) for transfer in moved if transfer.seconds is not None),
            "requests": sum(len(transfer.blobs) for transfer in moved),
            "counted_by_tc": sum(each["payload_bytes"] for each in counters.values()),
        },
    }


def samples(result: Result) -> dict[str, list[Mapping[str, float]]]:
    by_node = defaultdict(list)
    for _, kind, node, _, _, detail in events.read(result.log):
        if kind == events.CONTEXT:
            by_node[node].append(detail)
    return by_node


def burns(result: Result) -> list[tuple[float, float, float]]:
    """Each finished burn's real quota, and the real seconds that it should have taken and did take."""
    outcomes, scale, tasks = result.outcomes, result.scenario.scale, result.scenario.tasks
    # Beside a background load a burn is meant to be slow, and a task that writes objects ends later.
    loaded = {fault.node for fault in result.scenario.faults if fault.kind == faults.LOAD}
    return [
        (cpu * scale.cpu, work / cpu * scale.time, (outcomes.end[at] - outcomes.start[at]) * scale.time)
        for at in outcomes.done()
        if (work := tasks[at].work) and (cpu := outcomes.cpu[at])
        if outcomes.node[at] not in loaded and not tasks[at].writes
    ]


def saturation(by_node: Mapping[str, Sequence[Mapping[str, float]]]) -> Iterator[str]:
    for key, limit, part in (("host_busy", SATURATED_CPU, "CPU"), ("host_iowait", SATURATED_DISK, "disk")):
        over = {node: sum(sample[key] >= limit for sample in taken) for node, taken in by_node.items()}
        shares = {
            node: count / len(by_node[node]) for node, count in over.items() if count >= SATURATED_SAMPLES
        }
        worst = max(shares, key=shares.__getitem__, default=None)
        if worst and shares[worst] > SATURATED_SHARE:
            yield (
                f"the {part} of {worst}'s host was the bottleneck for {shares[worst]:.0%} of the run; "
                "close other programs, or scale the run down or slower"
            )


def full_disks(by_node: Mapping[str, Sequence[Mapping[str, float]]]) -> Iterator[str]:
    for node, taken in by_node.items():
        if any(sample.get("disk_free", math.inf) < FULL_DISK for sample in taken):
            yield f"the disk of {node} was full; free some space, or lower scale.size"


def slow_starts(delays: Sequence[float]) -> Iterator[str]:
    if delays and median(delays) > SLOW_START:
        yield f"containers took {median(delays):.2f} real seconds to start: the host was the bottleneck"


def _by_node(moved: Sequence[Transfer]) -> dict[str, list[Transfer]]:
    by_node = defaultdict(list)
    for transfer in moved:
        by_node[transfer.node].append(transfer)
    return by_node


def link_rates(moved: Sequence[Transfer], latencies: Mapping[str, float]) -> Iterator[str]:
    errors = {}
    for node, own in _by_node([t for t in moved if t.seconds is not None]).items():
        ideal, took = sum(t.ideal for t in own), sum(t.seconds or 0 for t in own)
        # With latency, TCP needs a few round trips a blob to open its window.
        fixed = sum(PULL_ALLOWANCE + (LAYER_ALLOWANCE + 4 * latencies[node]) * len(t.blobs) for t in own)
        slack = ideal * LINK_TOLERANCE
        if took > ideal + slack + fixed or took < ideal - slack - LAYER_ALLOWANCE * len(own):
            errors[node] = took / ideal - 1
    if errors:
        worst = max(errors, key=lambda node: abs(errors[node]))
        others = f" and {len(errors) - 1} more" * (len(errors) > 1)
        yield f"the link of {worst}{others} was off its rate: transfer times were {errors[worst]:+.1%}"


def link_counts(moved: Sequence[Transfer], counters: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Behind NAT, a node's bytes pass its class by. That shows here even when the timing looks right."""
    for node, own in _by_node(moved).items():
        if node in counters and all(transfer.seconds is not None for transfer in own):
            size, counted = sum(sum(t.blobs) for t in own), counters[node]["payload_bytes"]
            headers = HEADER_ALLOWANCE * sum(len(t.blobs) for t in own)
            if not size * (1 - LINK_TOLERANCE) <= counted <= size * (1 + LINK_TOLERANCE) + headers:
                yield f"tc counted {counted:,} bytes for {node}, which received {size:,}"


def quotas(burnt: Sequence[tuple[float, float, float]]) -> Iterator[str]:
    off = sum(
        abs(took - ideal) > ideal * QUOTA_TOLERANCE + 2 * task_period(cpu) for cpu, ideal, took in burnt
    )
    if off > QUOTA_SHARE * len(burnt):
        yield (
            f"CPU quotas could not be enforced: {off} of {len(burnt)} burning tasks missed their length by "
            f"over {QUOTA_TOLERANCE:.0%}; lower scale.cpu if the host lacks cores, or else raise scale.time"
        )


def clocks(uncertainty: float, length: float) -> Iterator[str]:
    if uncertainty > max(CLOCK_FLOOR, CLOCK_TOLERANCE * length):
        yield f"a node's clock was uncertain by {uncertainty * 1000:.0f} ms, in a run of {length:.1f} s"


def failed_transfers(result: Result) -> Iterator[str]:
    kinds = (events.PULLED, events.FETCHED)
    if failed := sum(
        kind in kinds and detail is None for _, kind, _, _, _, detail in events.read(result.log)
    ):
        yield f"{failed} transfers failed; see the reasons in tasks.csv"


def fixed_costs(
    result: Result, moved: Sequence[Transfer], delays: Sequence[float]
) -> dict[str, float | None]:
    """Costs that scaling does not shrink: medians in real seconds, and their share of tasks' busy time."""
    extra = [t.seconds - t.ideal for t in moved if t.seconds is not None and not (t.radio or t.disturbed)]
    outcomes = result.outcomes
    ran = (
        math.fsum(outcomes.end[at] - outcomes.start[at] for at in outcomes.done())
        * result.scenario.scale.time
    )
    busy = ran + sum(delays) + sum(t.seconds or 0 for t in moved)
    return {
        "start_seconds": median(delays) if delays else None,
        "transfer_seconds": median(extra) if extra else None,
        "share": (sum(delays) + sum(extra)) / busy if busy else None,
    }
