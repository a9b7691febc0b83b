"""Images, tasks and nodes as plain values, in seconds, bytes and cores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Image:
    """A stack of layers. Layers of equal name are one layer, in this image and across images."""

    name: str
    stack: tuple[str, ...]
    """Layer names, base first. A name may repeat."""
    layers: Mapping[str, int]
    """The bytes of each distinct layer, base first."""
    size: int
    reference: str | None = None
    """Where a real image lies in the registry. Other images are synthesised."""

    @classmethod
    def of(cls, name: str, layers: Iterable[tuple[str, int]], reference: str | None = None) -> "Image":
        pairs = list(layers)
        sizes = dict(pairs)
        return cls(name, tuple(layer for layer, _ in pairs), sizes, sum(sizes.values()), reference)

    def __repr__(self) -> str:
        return f"Image({self.name!r}, {len(self.layers)} layers, {self.size} bytes)"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True, eq=False)
class Service:
    """A long-lived container that serves requests. `cpu` and `memory` are those of one request."""

    name: str
    image: Image
    cpu: float
    memory: int
    target: float | None = None
    """The response time that a request should meet."""
    load_factors: tuple[tuple[int, float], ...] = ((0, 0.5), (1, 1.0), (6, 1.5), (11, 2.0))
    """(concurrent requests, factor on the demand from there up), ascending from 0: an idle container."""

    def demand(self, requests: int) -> tuple[float, int]:
        """Cores and bytes held by a request that brings the container to this many; 0 for idling."""
        factor = next(factor for least, factor in reversed(self.load_factors) if requests >= least)
        return self.cpu * factor, round(self.memory * factor)


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """One container to run, or one request to a service."""

    name: str
    image: Image
    arrival: float
    duration: float
    """How long it holds its quota; `work / cpu` if it burns work; an estimate if it runs a command."""
    cpu: float
    memory: int
    node: str | None = None
    """The only node that may run it."""
    job: str | None = None
    after: tuple[str, ...] = ()
    deadline: float | None = None
    """Seconds after its arrival."""
    input: int = 0
    work: float | None = None
    command: str | None = None
    resources: tuple[tuple[str, float], ...] = ()
    service: Service | None = None
    position: tuple[float, float] | None = None
    """Metres, for the radio model."""
    reads: tuple[str, ...] = ()
    """Data objects that it needs before it starts."""
    writes: tuple[str, ...] = ()
    """Data objects that it stores before it ends."""
    attempt: int = 1
    input_rate: float | None = None
    """Set at dispatch under the radio model: the input then has a channel of its own at this rate."""


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """What a node is told to be."""

    name: str
    cpu: float
    memory: int
    cache: int
    bandwidth: float
    resources: Mapping[str, float] = field(default_factory=dict)
    warm: tuple[Image, ...] = ()
    """Images in the cache when the run starts."""
    services: tuple[Service, ...] = ()
    latency: float = 0.0
    """Round-trip seconds added to the link."""
    jitter: float = 0.0
    loss: float = 0.0
    compute_power: float = 0.0
    """Watts at full load, for modelled energy."""
    transfer_power: float = 0.0
    position: tuple[float, float] | None = None
    host: str | None = None
    """The one host of a lab that may play it."""
    labels: tuple[str, ...] = ()
    """Labels that its host must have."""
    shaped: bool = True
    """If not, `bandwidth` is only what the link is believed to carry."""


def layer_sizes(images: Iterable[Image]) -> dict[str, int]:
    """The distinct layers of these images, with their bytes."""
    sizes: dict[str, int] = {}
    for image in images:
        sizes.update(image.layers)
    return sizes
