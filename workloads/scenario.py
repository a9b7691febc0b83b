"""A scenario with every file read and every random value drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from workloads.faults import Fault
from workloads.model import Image, Node, Task
from workloads.sharing import Sharing

CpuSharing = Literal["quota", "split", "split-remainder"]
LEAST_RADIO_BYTES = 200_000
"""A shaper lets its first few kilobytes through at once, so a much smaller input would take no time."""


@dataclass(frozen=True, slots=True)
class Scale:
    """Real values per scenario value. Only real runs, and predictions of them, are scaled."""

    size: float = 1.0
    time: float = 1.0
    cpu: float = 1.0
    memory: float = 1.0

    def bytes(self, size: int) -> int:
        return round(size * self.size)

    def rate(self, bandwidth: float) -> float:
        return bandwidth * self.size / self.time


@dataclass(frozen=True, slots=True)
class Radio:
    """Task inputs cross a channel that the tasks sent to a node at one moment share equally."""

    snr: float
    """Signal-to-noise ratio at one kilometre, as a plain ratio."""
    path_loss: float = 0.0
    """The power of distance by which the ratio falls."""

    def rate(self, task: Task, node: Node, sharers: int) -> float:
        """Shannon's rate for the task's share of the node's bandwidth."""
        snr = self.snr
        if task.position and node.position:
            # The extra centimetre keeps the ratio finite at the antenna.
            snr /= (math.dist(task.position, node.position) / 1000 + 1e-5) ** self.path_loss
        return node.bandwidth / sharers * math.log2(1 + snr)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Scenario:
    """Nodes, images and a workload. The scenario reference explains each setting."""

    name: str
    seed: int
    nodes: Sequence[Node]
    images: Mapping[str, Image]
    tasks: Sequence[Task]
    uplink: float | None = None
    slot: float | None = None
    horizon: float | None = None
    cpu_sharing: CpuSharing = "quota"
    radio: Radio | None = None
    time_weight: float = 1.0
    scale: Scale = Scale()
    notes: tuple[str, ...] = ()
    """What the readers want the user to know, such as the rows of a trace that they skipped."""
    faults: Sequence[Fault] = ()
    """In order of time."""
    lost_after: float = 10.0
    command_limit: float | None = None
    sharing: Sharing = field(default_factory=Sharing)

    def __repr__(self) -> str:
        counts = f"{len(self.nodes)} nodes, {len(self.images)} images, {len(self.tasks)} tasks"
        return f"Scenario({self.name!r}, seed {self.seed}, {counts})"

    def real_input(self, size: int) -> int:
        """An input's real bytes. On a radio channel a small one is padded, and its rate raised to match."""
        return max(self.scale.bytes(size), LEAST_RADIO_BYTES if self.radio else 0)

    def with_images(self, images: Mapping[str, Image]) -> "Scenario":
        """The same scenario over other images of the same names."""
        services = {s: replace(s, image=images[s.image.name]) for node in self.nodes for s in node.services}
        nodes = [
            replace(
                node,
                warm=tuple(images[image.name] for image in node.warm),
                services=tuple(services[service] for service in node.services),
            )
            for node in self.nodes
        ]
        tasks = [
            replace(task, image=images[task.image.name], service=task.service and services[task.service])
            for task in self.tasks
        ]
        return replace(self, nodes=nodes, images=images, tasks=tasks)
