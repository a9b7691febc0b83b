"""`calibrate`: short real runs, and the costs fitted to their events.

The probes are fixed, and share no image or task with any scenario that a calibration goes on to predict.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import Any

from controller.strategy import choose_strategy
from node_agent.player import Costs
from registry.synthesis import MIN_LAYER_BYTES
from testbed.calibration import Calibration
from testbed.lab.inventory import chosen_lab
from testbed.phases import start_delays
from testbed.real import measure
from testbed.result import Result
from workloads.errors import InputError, PlatformError
from workloads.model import Image, Node, Service, Task
from workloads.scenario import Scenario

MB = 10**6
LINK = 4 * MB
BULK = 48 * MB
_LINK_SECONDS = 2
_HOLD, _BURN, _BURNS_FROM = 0.06, 0.6, 11
_BURST = 4


def calibrate(out: str | Path | None = None, *, nodes: int = 4, force: bool = False) -> Calibration:
    """Fits the simulator's costs to the stack, with this many nodes busy at once as in a run.

    In a lab every host is probed, that many at a time, and gets costs of its own.
    """
    if out is not None and Path(out).exists() and (not force or Path(out).is_dir()):
        raise InputError(f"{out} exists already; give another file, or --force to replace it")
    if nodes < 1:
        raise InputError(f"a calibration needs at least 1 node, not {nodes}")
    lab = chosen_lab()
    probes = _probes([host.name for host in lab.hosts] if lab else [None] * nodes)
    parts = [fit(probes[first : first + nodes]) for first in range(0, len(probes), nodes)]
    kinds = {kind: costs for part in parts for kind, costs in part.kinds.items()}
    calibration = Calibration(parts[0].stack, kinds, tuple(why for part in parts for why in part.reasons))
    if out is not None:
        calibration.save(out)
    return calibration


def fit(nodes: Sequence[Node]) -> Calibration:
    steady, bulk = _run(_steady(nodes)), _run(_bulk(nodes, [BULK] * len(nodes)))
    kinds = {}
    for kind in dict.fromkeys(agent["kind"] for agent in steady.info["agents"].values()):
        kinds[kind] = _costs(steady, _played_by(steady, kind), _unpack_rate(bulk, _played_by(bulk, kind)))
    return Calibration(steady.info["stack"], kinds, tuple(steady.summary["reasons"]))


def link_rates(hosts: Sequence[str | None]) -> list[float]:
    """Bytes per second that each host pulls and unpacks over its own link, unshaped, while the rest idle."""

    def pull(sizes: list[int]) -> list[float]:
        seconds = _run(_bulk(_probes(hosts), sizes)).outcomes.pull_seconds
        return [size / taken for size, taken in zip(sizes, seconds, strict=True)]

    # A short pull finds the size that keeps the link busy for long enough.
    return pull([min(BULK, MB * math.ceil(rate * _LINK_SECONDS / MB)) for rate in pull([MB] * len(hosts))])


def _probes(hosts: Sequence[str | None]) -> list[Node]:
    return [
        Node(host or f"probe-{n}", 2, 256 * MB, 200 * MB, LINK, host=host) for n, host in enumerate(hosts, 1)
    ]


def _run(scenario: Scenario) -> Result:
    result = measure(scenario, choose_strategy("round-robin"), None)
    if result.summary["done"] < len(scenario.tasks):
        why = [*result.outcomes.reasons.values(), *result.summary["reasons"], "no reason was given"]
        raise PlatformError(f"A calibration probe failed: {why[0]}")
    return result


def _played_by(result: Result, kind: str) -> set[str]:
    return {node for node, agent in result.info["agents"].items() if agent["kind"] == kind}


def _steady(nodes: Sequence[Node]) -> Scenario:
    """Each node plays every probe. A task's name ends in its role."""
    rng = Random(0)
    cached = _image("cached", [10_000] * 8)
    # As in real images, most layers are tiny, and a few carry the bytes.
    mixed = [
        [rng.randint(100_000, 500_000), *(_layer(rng) for _ in range(rng.randrange(11)))] for _ in range(24)
    ]
    pulls = [("pull", _image(f"mixed-{n}", sizes)) for n, sizes in enumerate(mixed)]
    pulls += [("tiny", _image(f"tiny-{n}", [200] * rng.randint(6, 12))) for n in range(6)]
    pulls += [("long", _image(f"long-{n}", [3 * LINK // 2])) for n in range(2)]
    service = Service("service", cached, 0.1, 16 * MB)
    tasks: list[Task] = []

    def add(role: str, node: Node, arrival: float, cpu: float, **more: Any) -> None:
        task = Task(f"{len(tasks)}/{role}", cached, arrival, _HOLD, cpu, 32 * MB, node=node.name)
        tasks.append(replace(task, **more))

    for turn, node in enumerate(nodes):
        now = rng.uniform(0.05, 0.3)
        for role, image in rng.sample(pulls, len(pulls)):
            add(role, node, now, 0.25, image=image)
            now += image.size / LINK + rng.uniform(0.04, 0.1)
        for _ in range(8):
            add("queue", node, now + 0.2, 1.5)
        for _ in range(8):
            add("chain", node, now + 0.2, 1.5, after=(tasks[-1].name,))
        for number in range(8):
            add("request", node, now + 0.3 + number * 0.1, 0.1, service=service)
        for number in range(4 * _BURST):
            add("burst", node, now + 1.6 + number // _BURST * 0.3, 0.25)
        # Few at a time, so that the burns do not compete for the host's cores.
        add("burn", node, _BURNS_FROM + turn * _BURN / 2, 0.4, duration=_BURN, work=0.4 * _BURN)
    ready = [replace(node, warm=(cached,), services=(service,)) for node in nodes]
    images = {image.name: image for image in (cached, *(image for _, image in pulls))}
    return Scenario("calibration", 0, ready, images, tasks)


def _image(name: str, sizes: Sequence[int]) -> Image:
    return Image.of(name, [(f"probe-{name}-{position}", size) for position, size in enumerate(sizes)])


def _layer(rng: Random) -> int:
    return rng.randint(10_000, 200_000) if rng.random() < 0.3 else rng.randint(100, 2000)


def _bulk(nodes: Sequence[Node], sizes: Sequence[int]) -> Scenario:
    """One node after another pulls a large layer over a link that is not shaped."""
    images = {size: _image(f"bulk-{size}", [size]) for size in sizes}
    tasks: list[Task] = []
    for node, size in zip(nodes, sizes, strict=True):
        after = (tasks[-1].name,) if tasks else ()
        tasks.append(Task(node.name, images[size], 0, 0.01, 1, 32 * MB, node=node.name, after=after))
    unshaped = [replace(node, shaped=False) for node in nodes]
    return Scenario("calibration", 0, unshaped, {image.name: image for image in images.values()}, tasks)


def _unpack_rate(bulk: Result, nodes: set[str]) -> float:
    pairs = zip(bulk.outcomes.node, bulk.outcomes.pull_seconds, strict=True)
    return BULK / median(seconds for node, seconds in pairs if node in nodes)


def _typical(values: Iterable[float]) -> float:
    """The mean, since delays add up; but without the slowest twentieth, where a hiccup would land."""
    ordered = sorted(values)
    return max(0.0, fmean(ordered[: len(ordered) - len(ordered) // 20]))


def _costs(result: Result, nodes: set[str], unpack_rate: float) -> Costs:
    o, tasks, delays = result.outcomes, result.scenario.tasks, start_delays(result)

    def of(*roles: str) -> list[int]:
        return [at for at, t in enumerate(tasks) if t.node in nodes and t.name.rpartition("/")[2] in roles]

    held, queue, bursts = of("pull", "queue", "chain"), of("queue"), of("burst")
    overrun = _typical(o.end[at] - o.start[at] - _HOLD for at in held)
    stop = _typical(o.admitted[at] - o.end[at - 1] for at in queue if at - 1 in queue)
    heard = _typical(o.ready[at] - o.end[at - 1] for at in of("chain"))
    start = _typical(delays[tasks[at].name] for at in held)
    # In a burst, the mean task has half of the others ahead of it.
    start_gap = max(0.0, _typical(delays[tasks[at].name] for at in bursts) - start) / ((_BURST - 1) / 2)
    layers = sum(len(tasks[at].image.layers) for at in of("pull", "tiny", "long"))
    counted = sum(result.info["counters"][node]["payload_bytes"] for node in nodes)
    header = max(0.0, (counted - sum(o.bytes_pulled[at] for at in of("pull", "tiny", "long"))) / layers)

    def on_link(at: int) -> float:
        return (o.bytes_pulled[at] + header * len(tasks[at].image.layers)) / LINK

    pull = _typical(o.pull_seconds[at] - on_link(at) for at in of("pull"))
    return Costs(
        dispatch=_typical(o.admitted[at] - o.ready[at] for at in of("pull", "chain")),
        pull=pull,
        layer=_typical((o.pull_seconds[at] - pull) / len(tasks[at].image.layers) for at in of("tiny")),
        least_layer=MIN_LAYER_BYTES,
        header=header,
        link_factor=median((o.pull_seconds[at] - pull) / on_link(at) for at in of("long")),
        unpack_rate=unpack_rate,
        start=start,
        start_gap=start_gap,
        request=_typical(delays[tasks[at].name] for at in of("request")),
        overrun=overrun,
        cpu_speed=_BURN / (median(o.end[at] - o.start[at] for at in of("burn")) - overrun),
        stop=stop,
        report=max(0.0, heard - stop),
    )
