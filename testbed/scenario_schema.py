"""The sections of a scenario file. Those that name a generator or a format bring their own settings."""

from collections.abc import Callable
from random import Random
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, WrapValidator

from workloads.draws import (
    Amount,
    Cores,
    CoresDraw,
    Draw,
    Fraction,
    Number,
    NumberDraw,
    Period,
    Positive,
    Rate,
    RateDraw,
    Seconds,
    Size,
    SizeDraw,
    default,
)
from workloads.errors import InputError
from workloads.limits import MAX_NODES
from workloads.model import Node
from workloads.scenario import CpuSharing
from workloads.sources import Settings

FORMAT = 1

Name = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value),
    Field(min_length=1),
    WithJsonSchema({"type": ["string", "number"]}),
]


FROM_HOST = -1
"""Stands in a node's cpu, memory or bandwidth until its host has been asked."""


def _or_word(word: str) -> WrapValidator:
    def read(value: object, otherwise: Callable[[object], Draw]) -> Draw:
        return Draw(lambda rng: FROM_HOST, FROM_HOST) if str(value).lower() == word else otherwise(value)

    return WrapValidator(read)


class NodeGroup(Settings):
    """One node, or `count` of them. Values that are distributions are drawn for each."""

    name: Name
    count: int | None = Field(default=None, gt=0, le=MAX_NODES)
    """Makes name-1, name-2 and so on."""
    cpu: Annotated[CoresDraw, _or_word("host")]
    """Cores, or `host` for all that its host has."""
    memory: Annotated[SizeDraw, _or_word("host")]
    cache: SizeDraw
    """Room for layers, counted by the sizes in the images' manifests."""
    bandwidth: Annotated[RateDraw, _or_word("measured")]
    """Payload bytes per second from the registry, or `measured` to leave the link unshaped and measure it."""
    shaped: bool = True
    """If false, real runs leave the link alone, and `bandwidth` only informs policies and the simulator."""
    hosts: list[Name] = Field(default_factory=list)
    """The hosts of a lab that play these nodes, one each. Several hosts make a group, as `count` does."""
    labels: list[Name] = Field(default_factory=list)
    """Labels that a host must have to play one of these nodes."""
    resources: dict[Name, Amount] = Field(default_factory=dict)
    """Counted resources, such as {gpu: 1, scratch: 6 GB}."""
    warm: list[Name] = Field(default_factory=list)
    """Images in the cache when the run starts."""
    latency: Seconds = 0
    """Round-trip time added to the link."""
    jitter: Seconds = 0
    loss: Fraction = 0
    compute_power: NumberDraw = default(0)
    """Watts at full load, for modelled energy."""
    transfer_power: NumberDraw = default(0)
    """Watts while an input arrives."""
    x: NumberDraw | None = None
    """Metres, for the radio model."""
    y: NumberDraw | None = None
    seed: int | None = None
    """Keeps the drawn values the same under every seed of the run."""

    def nodes(self, rng: Random) -> list[Node]:
        if (self.x is None) != (self.y is None):
            raise InputError("a position needs both x and y")
        count = self.count or (len(self.hosts) if len(self.hosts) > 1 else None)
        names = [self.name] if count is None else [f"{self.name}-{i + 1}" for i in range(count)]
        if self.hosts and len(self.hosts) != len(names):
            raise InputError(f"count is {count}, but there are {len(self.hosts)} hosts")
        nodes = [
            Node(
                name,
                self.cpu(rng),
                int(self.memory(rng)),
                int(self.cache(rng)),
                self.bandwidth(rng),
                self.resources,
                latency=self.latency,
                jitter=self.jitter,
                loss=self.loss,
                compute_power=self.compute_power(rng),
                transfer_power=self.transfer_power(rng),
                position=(self.x(rng), self.y(rng)) if self.x and self.y else None,
                host=self.hosts[index] if self.hosts else None,
                labels=tuple(self.labels),
                shaped=self.shaped and self.bandwidth.mean != FROM_HOST,
            )
            for index, name in enumerate(names)
        ]
        if not all(node.cpu and node.memory for node in nodes):
            raise InputError("cpu and memory must be above zero")
        return nodes


class ImagesFile(Settings):
    """Images from a layers.csv."""

    file: str
    sample: int | None = Field(default=None, gt=0)
    """Uses only this many of the file's images, drawn by the seed."""


class ImageReferences(Settings):
    """Real images that `testbed images mirror` has copied into the registry."""

    references: list[Name] = Field(min_length=1)
    platform: Name | None = None


class ServiceSection(Settings):
    """A long-lived container. `cpu` and `memory` are those of one request."""

    name: Name
    image: Name
    cpu: Cores
    memory: Size
    target: Seconds | None = None
    """The response time that a request should meet."""
    nodes: list[Name] | None = None
    """The nodes, or groups of nodes, that run it. By default all."""
    load_factors: dict[int, Number] | None = None
    """The factor on a request's demand from each number of concurrent requests up; 0 is an idle container."""


class FaultSection(Settings):
    """Something that happens to a node, to each of a group, or to the registry."""

    kind: str | None = None
    """bandwidth, load, crash, restart, join, partition, heal, registry-down or registry-up."""
    at: Seconds | None = None
    node: Name | None = None
    duration: Period | None = None
    """After this long it is undone."""
    bandwidth: Rate | None = None
    cpu: Cores | None = None
    """Cores that a load asks for."""
    file: str | None = None
    """A table with a row per fault. The other keys fill in the columns that it lacks."""


class JobSection(Settings):
    """Where nodes that schedule themselves run a job's tasks, and what must hold before one starts."""

    communities: list[Name] = Field(default_factory=list)
    """The job goes to the least loaded of these. By default to all nodes."""
    free_memory: Size = default("0 B")
    free_disk: Size = default("0 B")
    max_load: Positive | None = None
    """Of the node's one-minute load average, per core."""


class ObjectSection(Settings):
    """A data object. Unless a task writes it, it is there from the start."""

    size: Size
    community: Name | None = None
    """Its primary copy lies on a member."""


class RadioSection(Settings):
    snr: Positive
    """Signal-to-noise ratio at one kilometre, as a plain ratio."""
    path_loss: Number = 0
    """The power of distance by which the ratio falls."""


class ScaleSection(Settings):
    """Real values per scenario value."""

    size: Positive = 1
    time: Positive = 1
    cpu: Positive = 1
    memory: Positive = 1


class ScenarioFile(Settings):
    format: Literal[1] = 1
    name: Name | None = None
    """By default the file's name."""
    description: str = ""
    seed: int = 1
    nodes: list[Any] | dict[str, Any]
    images: dict[str, Any]
    workload: dict[str, Any] | list[dict[str, Any]]
    """One source of tasks, or a list of them."""
    services: list[ServiceSection] = Field(default_factory=list)
    faults: list[FaultSection] = Field(default_factory=list)
    lost_after: Period = 10
    """A node that is cut off for longer than this counts as lost."""
    command_limit: Period | None = None
    """Real runs kill a command after this long. By default 100 estimates, and at least 10 real minutes."""
    communities: dict[Name, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    """Named sets of nodes, or of groups of nodes. They may overlap."""
    jobs: dict[Name, JobSection] = Field(default_factory=dict)
    objects: dict[Name, ObjectSection] = Field(default_factory=dict)
    replicas: int = Field(default=3, gt=0)
    """The copies of each object, the primary included."""
    uplink: Rate | None = None
    """A limit on all the nodes' links together."""
    slot: Period | None = None
    """Decisions are made only at multiples of this time."""
    horizon: Period | None = None
    """The run stops at this time, and tasks that are left count as unfinished."""
    cpu_sharing: CpuSharing = "quota"
    """With split, the tasks placed on a node at one moment share its free CPU equally."""
    radio: RadioSection | None = None
    time_weight: Number = 1
    """Joules that a second is worth in the reward."""
    scale: ScaleSection = default({})
