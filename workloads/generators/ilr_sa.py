"""The devices, images and containers of the ILR-SA paper (Wu et al., IEEE TMC 2025).

The paper gives the devices, the five types of container, the range of each type's image, and these counts:
30 images of 50 layers, 82% of them of 600 to 2,000 MB, a few above 7 GB and a few near 1 MB. The layer tree
and the run times are ours.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from random import Random

from pydantic import Field

from workloads.draws import Rate, SecondsDraw, default
from workloads.errors import InputError
from workloads.limits import MAX_TASKS
from workloads.model import Image, Node, Task
from workloads.sources import Context, ImageSource, NodeSource, TaskSource

MB, GB = 10**6, 10**9
Span = tuple[float, float]

DEVICES: list[tuple[str, int, int, float, int, dict[str, float]]] = [
    # name, count, cores, memory and disk in GB, chips
    ("gpu", 1, 64, 12, 20, {"gpu": 1, "gpu_memory": 15 * GB}),
    ("npu", 3, 2, 7.6, 12, {"npu": 1, "npu_memory": 8 * GB}),
    ("cpu", 4, 4, 7.5, 15, {}),
]


@dataclass(frozen=True)
class Family:
    """Images that grow from one forest of shared layers, each with a top layer of its own. Sizes in MB."""

    images: int
    size: Span
    levels: tuple[tuple[int, Span], ...]
    """The number of shared layers at each depth, and their size."""
    tiny_tops: int = 0


USUAL_LAYER: Span = (600, 2000)
TINY_LAYER: Span = (0.5, 1.5)
FAMILIES = {
    # Two bases each: with one, the big images would never displace each other, and the paper's reuse of 75%
    # without ordering could not arise.
    "type1": Family(5, (10_830, 11_860), ((2, (8000, 8600)), (2, (1300, 1600)))),
    # The paper's reach 9.17 GB, which no NPU device could store at a cache share of 0.7.
    "type3": Family(5, (8140, 8390), ((2, (7050, 7500)),)),
    "type4": Family(10, (1820, 4480), ((2, (920, 1900)), (4, (920, 1900))), tiny_tops=3),
    "type5": Family(10, (2710, 5670), ((2, (910, 1650)), (2, (910, 1650)), (4, (910, 1650))), tiny_tops=2),
}


@dataclass(frozen=True)
class ContainerType:
    family: str
    cpu: Span
    memory: Span
    """MB."""
    resources: Mapping[str, float] = field(default_factory=dict)


TYPES = [
    ContainerType("type1", (0.495, 0.98), (900, 1770)),
    ContainerType("type1", (0.1, 0.1), (1000, 1000), {"gpu": 0.3, "gpu_memory": 2 * GB}),
    ContainerType("type3", (0.1, 0.1), (1000, 1000), {"npu": 0.3, "npu_memory": 1 * GB}),
    ContainerType("type4", (0.105, 0.413), (1900, 2000)),
    # The paper names no memory for this type.
    ContainerType("type5", (0.113, 0.339), (128, 128), {"scratch": 2 * GB}),
]


class Devices(NodeSource):
    """One GPU server, three NPU boards and four plain devices."""

    cache_share: float = Field(default=0.7, gt=0, lt=1)
    """The paper's η: the share of a disk that stores layers. The rest is the resource `scratch`."""
    bandwidth: Rate = default("10 MB/s")
    """The paper's γ."""

    def nodes(self, rng: Random) -> list[Node]:
        nodes = []
        for name, number, cores, memory, disk, chips in DEVICES:
            cache = round(self.cache_share * disk * GB)
            resources = chips | {"scratch": disk * GB - cache}
            nodes += [
                Node(f"{name}-{at + 1}", cores, round(memory * GB), cache, self.bandwidth, resources)
                for at in range(number)
            ]
        return nodes


class Images(ImageSource):
    """30 images of 50 layers."""

    def images(self, rng: Random) -> dict[str, Image]:
        serial = count(1)

        def layer(span: Span) -> tuple[str, int]:
            return f"layer-{next(serial)}", round(rng.uniform(*span) * MB)

        def parents(stacks: list[list[tuple[str, int]]], number: int) -> list[list[tuple[str, int]]]:
            """Each of the stacks at least once."""
            return stacks + rng.choices(stacks, k=number - len(stacks))

        images = {}
        for name, family in FAMILIES.items():
            stacks: list[list[tuple[str, int]]] = [[]]
            for number, span in family.levels:
                stacks = [[*parent, layer(span)] for parent in parents(stacks, number)]
            tiny = rng.sample(range(family.images), family.tiny_tops)
            for at, stack in enumerate(parents(stacks, family.images)):
                least, most = (bound - sum(size for _, size in stack) / MB for bound in family.size)
                span = TINY_LAYER if at in tiny else (max(least, USUAL_LAYER[0]), min(most, USUAL_LAYER[1]))
                images[f"{name}-{at + 1}"] = Image.of(f"{name}-{at + 1}", [*stack, layer(span)])
        return images


class Containers(TaskSource):
    """A batch drawn uniformly from the paper's 35 containers."""

    count: int = Field(default=200, gt=0, le=MAX_TASKS)
    duration: SecondsDraw = default({"uniform": [10, 60]})
    """Drawn once for each of the 35. The paper gives none; its gains imply that pulls take far longer."""

    def tasks(self, context: Context) -> list[Task]:
        rng, kinds = context.rng, []
        for kind in TYPES:
            for at in range(FAMILIES[kind.family].images):
                if (image := context.images.get(f"{kind.family}-{at + 1}")) is None:
                    raise InputError("this workload needs its own images; write images: {generator: ilr-sa}")
                cpu, memory = round(rng.uniform(*kind.cpu), 3), round(rng.uniform(*kind.memory)) * MB
                kinds.append((image, self.duration(rng), cpu, memory, tuple(kind.resources.items())))
        return [
            Task(f"t{number}", image, 0.0, duration, cpu, memory, resources=resources)
            for number, (image, duration, cpu, memory, resources) in enumerate(
                rng.choices(kinds, k=self.count), 1
            )
        ]
