"""ILR-SA's phase 2: orders a node's tasks so that neighbours share the most bytes."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from heapq import heapify, heappop, heapreplace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from workloads.model import Image, Task

EXACT_PATHS = 12
"""Held-Karp doubles with each item, so a longer list is grouped again."""

Path = list[Task]


def shared_bytes(one: Image, other: Image) -> int:
    """The paper's ψ."""
    return sum([size for layer, size in one.layers.items() if layer in other.layers])


def sequence(tasks: Sequence[Task], group_sizes: Sequence[int]) -> list[Task]:
    """Groups the tasks at each of these sizes in turn, orders each group, and then orders the groups."""
    return _arrange([[task] for task in tasks], group_sizes)


def _arrange(paths: Sequence[Path], group_sizes: Sequence[int]) -> Path:
    if group_sizes:
        paths = [_arrange(group, group_sizes[1:]) for group in groups(paths, group_sizes[0])]
    paths = _merge_twins(paths)
    if len(paths) > EXACT_PATHS:
        return _arrange(paths, [math.isqrt(len(paths))])
    weights = [[shared_bytes(one[-1].image, other[0].image) for other in paths] for one in paths]
    return list(chain.from_iterable(paths[at] for at in held_karp(weights)))


def _merge_twins(paths: Sequence[Path]) -> list[Path]:
    """Joins the paths that begin and end with one same image.

    This loses nothing: beside its twin a path gains its image's whole size, and nowhere can it gain more.
    """
    merged: dict[Image | int, Path] = {}
    for at, path in enumerate(paths):
        merged.setdefault(path[0].image if path[0].image is path[-1].image else at, []).extend(path)
    return list(merged.values())


def groups(paths: Sequence[Path], size: int) -> Iterator[list[Path]]:
    """The first ungrouped path with the `size - 1` that share the most with it, again and again."""
    ungrouped: dict[Image, deque[int]] = {}
    for at, path in enumerate(paths):
        ungrouped.setdefault(path[0].image, deque()).append(at)
    while ungrouped:
        first = min(places[0] for places in ungrouped.values())
        tail = paths[first][-1].image
        ranking = [
            (-math.inf if places[0] == first else -shared_bytes(tail, image), places[0], image)
            for image, places in ungrouped.items()
        ]
        heapify(ranking)
        group: list[Path] = []
        while ranking and len(group) < size:
            rank, at, image = ranking[0]
            group.append(paths[ungrouped[image].popleft()])
            if ungrouped[image]:
                heapreplace(
                    ranking, (-shared_bytes(tail, image) if at == first else rank, ungrouped[image][0], image)
                )
            else:
                heappop(ranking)
                del ungrouped[image]
        yield group


def held_karp(weights: Sequence[Sequence[int]]) -> list[int]:
    """The order with the greatest sum of `weights[a][b]` over neighbours; of equals, the first by index."""
    count = len(weights)
    if count < 2:
        return list(range(count))
    gains = np.array(weights, dtype=np.int64)
    # best[S, t]: the best path through the set S that begins at t. Far below zero where t is not in S.
    best = np.full((1 << count, count), -(2**62), dtype=np.int64)
    best[1 << np.arange(count), np.arange(count)] = 0
    for sets, heads in _subsets(count):
        best[sets, heads] = (best[sets ^ (1 << heads)] + gains[heads]).max(axis=1)
    left = (1 << count) - 1
    order = [int(best[left].argmax())]
    while left := left ^ (1 << order[-1]):
        order.append(int((best[left] + gains[order[-1]]).argmax()))
    return order


@cache
def _subsets(count: int) -> list[tuple[NDArray[np.intp], ...]]:
    """Every (set, member) pair, by the size of the set from 2 up."""
    members = (np.arange(1 << count)[:, None] >> np.arange(count)) & 1
    sizes = members.sum(axis=1, keepdims=True)
    return [np.nonzero(members * (sizes == size)) for size in range(2, count + 1)]
