"""A batch as groups of like tasks, and a quick estimate of how a node would get through a list of them.

All arithmetic here and in the search is +, −, ×, ÷, `sqrt` and `fsum`, which give the same bits everywhere.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from math import fsum
from typing import NamedTuple

from controller.policies._layerwise.load import Load, share
from workloads.model import Image, Node, Task


@dataclass(slots=True, eq=False)
class Group:
    """The tasks of one image that the same nodes can run."""

    image: Image
    tasks: list[Task]
    nodes: list[int]
    """The capable nodes, as places in the batch's list of lanes."""
    mask: int = 0
    """The image's layers, a bit for each block of `Blocks`."""


Lot = tuple[int, int]
"""A group's index, and how many of its tasks."""


class Blocks(dict[int, int]):
    """The bytes of each bit mask of blocks. A block is all the layers that exactly the same groups use."""

    def __init__(self, groups: Sequence[Group]) -> None:
        users: dict[str, list[int]] = {}
        for at, group in enumerate(groups):
            for layer in group.image.layers:
                users.setdefault(layer, []).append(at)
        blocks: dict[tuple[int, ...], list[str]] = {}
        for layer, some in users.items():
            blocks.setdefault(tuple(some), []).append(layer)
        self._layers = list(blocks.values())
        super().__init__({0: 0})
        for bit, (some_groups, layers) in enumerate(blocks.items()):
            self[1 << bit] = sum(groups[some_groups[0]].image.layers[layer] for layer in layers)
            for at in some_groups:
                groups[at].mask |= 1 << bit

    def __missing__(self, mask: int) -> int:
        size, rest = 0, mask
        while rest:
            size += self[rest & -rest]
            rest &= rest - 1
        self[mask] = size
        return size

    def among(self, cached: Container[str], coming: Container[str]) -> int:
        """The mask of the blocks whose every layer is in one of these."""
        return sum(
            1 << bit
            for bit, layers in enumerate(self._layers)
            if all(layer in cached or layer in coming for layer in layers)
        )


class Pace(NamedTuple):
    """How a group's tasks go through one kind of node, in seconds."""

    mask: int
    span: float
    """Of the whole node, per task."""
    gap: float
    """Between starts, as the mean task sees it. Below `span`, since the small tasks go first."""
    lag: float
    """How long before the work ahead is all done a task finds room."""
    duration: float
    longest: float
    input: float
    """Bytes per task."""

    @classmethod
    def of(cls, group: Group, node: Node) -> "Pace":
        tasks, count = group.tasks, len(group.tasks)
        spans = sorted([task.duration * share(task, node) for task in tasks])
        span, duration = fsum(spans) / count, fsum([task.duration for task in tasks]) / count
        pairs = count * (count - 1) // 2
        gap = fsum([one * (count - at) for at, one in enumerate(spans, 1)]) / pairs if pairs else span
        longest, inputs = max(task.duration for task in tasks), sum(task.input for task in tasks)
        return cls(group.mask, span, gap, (duration - span) / 2, duration, longest, inputs / count)


class Lane:
    """One node as two machines in a row: its link, then its pooled resources."""

    def __init__(self, load: Load, paces: dict[int, Pace], blocks: Blocks, now: float, ahead: bool) -> None:
        self.paces, self.bandwidth, self._blocks, self._ahead = paces, load.bandwidth, blocks, ahead
        self.cached = blocks.among(load.node.layers, load.coming)
        self.link_free, self.work = max(0.0, load.link_free - now), load.work
        self._capacity = load.node.cache

    def play(self, lots: Sequence[Lot]) -> tuple[float, float]:
        """The sum and the last of the tasks' completions, in seconds from now."""
        paces, size_of, bandwidth, ahead = self.paces, self._blocks, self.bandwidth, self._ahead
        have, link, busy = self.cached, self.link_free, self.work
        room = self._capacity - size_of[have]
        total, last = 0.0, busy
        past: list[tuple[int, float]] = []
        for group, count in lots:
            mask, span, gap, lag, duration, longest, input_bytes = paces[group]
            missing = size_of[mask & ~have]
            have |= mask
            room -= missing
            if room < 0:
                have, room, link = self._evict(mask, past, link)
            if not ahead and busy - lag > link:
                link = busy - lag
            link += missing / bandwidth
            if busy < link:
                busy = link
            first = busy - lag
            total += count * (first + duration + (count - 1) * gap / 2)
            if first < link:
                # Pooling would start the first tasks before their layers are there.
                early = link - first
                held = count if count * gap <= early + gap else early / gap + 1
                total += held * (early - (held - 1) * gap / 2)
            busy += count * span
            end = busy - span - lag
            end = longest + (end if end > link else link)
            if end > last:
                last = end
            past.append((mask, last))
            link += count * input_bytes / bandwidth
        return total, last

    def _evict(self, mask: int, past: Sequence[tuple[int, float]], link: float) -> tuple[int, int, float]:
        """Keeps the latest images that fit beside this one. Its pull waits for the others' tasks to end."""
        size_of = self._blocks
        room = self._capacity - size_of[mask]
        for earlier, end in reversed(past):
            size = size_of[earlier & ~mask]
            if size > room:
                return mask, room, end if end > link else link
            mask |= earlier
            room -= size
        return mask, room, link
