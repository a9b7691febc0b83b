"""How good could any schedule of a batch be? Lower bounds on ACT and makespan under the ideal model.

Each bound relaxes the problem: the capable nodes' resources and links are pooled, caches are boundless, and a
layer is pulled once for all nodes. So no schedule need reach a bound, and the gap overstates what is left.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from node_agent import rules
from node_agent.machine import Behaviour, starting_layers
from workloads import plugins
from workloads.model import Image, Node, Task
from workloads.scenario import Scenario

BALANCING_ROUNDS = 12
"""Rounds of evening out the shares of layers. Any number gives a valid bound; more, a slightly higher one."""

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Bounds:
    """Seconds that no policy, eviction rule, queue order or pulling ahead can beat."""

    act: float
    makespan: float


def lower_bounds(scenario: Scenario, preloaded: bool = True) -> Bounds | None:
    """The bounds for a run that finishes every task that fits, or None if the scenario is not a plain batch.

    A plain batch arrives at one time, has no dependencies, services, commands, horizon, faults or split CPU.
    A task that burns work may be given any cores; one that holds its quota gets those that it asks for.
    Warm images are free. So is whatever an eviction rule could preload, unless `preloaded` is false.
    """
    tasks = scenario.tasks
    if scenario.horizon is not None or scenario.cpu_sharing != "quota" or scenario.faults:
        return None
    if any(task.arrival != tasks[0].arrival or task.after or task.service or task.command for task in tasks):
        return None
    cluster = Cluster(scenario, Behaviour(), [])
    classes: dict[Sequence[NodeView], list[Task]] = {}
    for task in tasks:
        if nodes := cluster.capable(task):
            nodes = nodes if task.work is None else cluster.capable(replace(task, cpu=0))
            classes.setdefault(nodes, []).append(task)
    if not classes:
        return None
    free = _free_layers(scenario, preloaded)
    parts = [_pooled(some, [n.spec for n in nodes], free, scenario.uplink) for nodes, some in classes.items()]
    total, last = sum(part[0] for part in parts), max(part[1] for part in parts)
    everything = [task for some in classes.values() for task in some]
    if len(parts) > 1:
        whole = _pooled(everything, scenario.nodes, free, scenario.uplink)
        total, last = max(total, whole[0]), max(last, whole[1])
    return Bounds(total / len(everything), tasks[0].arrival + last)


def _free_layers(scenario: Scenario, preloaded: bool) -> set[str]:
    """The layers that some node may have before the run."""
    names = plugins.names(rules.PACKAGE) if preloaded else ["lru"]
    kinds = {(node.cache, node.warm, node.services): node for node in scenario.nodes}
    return {
        layer
        for node in kinds.values()
        for name in names
        for layer in starting_layers(node, Behaviour(name), scenario.images)
    }


def _pooled(
    tasks: Sequence[Task], nodes: Sequence[Node], free: Collection[str], uplink: float | None
) -> tuple[float, float]:
    """Bounds on the sum and on the last of the tasks' completions, if they had these nodes to themselves."""
    links = [node.bandwidth for node in nodes]
    fastest, together = min(max(links), uplink or math.inf), min(sum(links), uplink or math.inf)
    cores = max(node.cpu for node in nodes)
    runs = np.array([task.duration if task.work is None else task.work / cores for task in tasks])
    places: dict[Image, int] = {}
    images = np.array([places.setdefault(task.image, len(places)) for task in tasks])
    sizes, shares = _shares(list(places), np.bincount(images).astype(np.float64), free)
    pulls = sizes[images] / fastest
    # Each row bounds the k-th completion, for every k.
    kth = [np.sort(pulls + runs), np.sort(shares[images]).cumsum() / together + runs.min()]
    sums = []
    for spans in _spans(tasks, nodes, runs):
        filled = pulls.min() + np.sort(spans).cumsum()
        kth.append(filled)
        # A task ends half its run after the middle of its run, and the middles are earliest when the tasks
        # take the whole pool in turn, smallest first (Eastman, Even and Isaacs).
        sums.append(float((filled.sum() - spans.sum() / 2) + runs.sum() / 2))
    ends = np.max(kth, axis=0)
    return max([float(ends.sum()), *sums]), float(ends[-1])


def _spans(tasks: Sequence[Task], nodes: Sequence[Node], runs: Vector) -> list[Vector]:
    """For each resource, how long each task would take if it could use all of the pool's."""
    work = np.array([task.cpu * task.duration if task.work is None else task.work for task in tasks])
    pools = [
        (work, sum(node.cpu for node in nodes)),
        (runs * [task.memory for task in tasks], sum(node.memory for node in nodes)),
    ]
    for name in dict.fromkeys(name for task in tasks for name, _ in task.resources):
        amounts = [dict(task.resources).get(name, 0) for task in tasks]
        pools.append((runs * amounts, sum(node.resources.get(name, 0) for node in nodes)))
    return [areas / capacity for areas, capacity in pools if capacity]


def _shares(images: Sequence[Image], users: Vector, free: Collection[str]) -> tuple[Vector, Vector]:
    """Each image's bytes to pull, and the share of them that falls to each of its tasks.

    However a layer's bytes are split among the tasks that use it, any k tasks need at least their shares.
    """
    places: dict[str, int] = {}
    entries = [
        (at, places.setdefault(layer, len(places)), size)
        for at, image in enumerate(images)
        for layer, size in image.layers.items()
        if size and layer not in free
    ]
    image_of, layer_of, sizes = np.array(entries, dtype=np.int64).reshape(-1, 3).T

    def by_image(values: NDArray[np.int64] | Vector) -> Vector:
        return np.bincount(image_of, values, len(images)).astype(np.float64)

    weights = users[image_of]
    for _ in range(BALANCING_ROUNDS):
        weights = weights / np.bincount(layer_of, weights)[layer_of]
        shares = by_image(weights * sizes) / users
        weights = weights / shares[image_of]
    return by_image(sizes), shares
