"""What travels over MQTT, as JSON. Nothing in a message is ever run as code on the node itself.

Topics are `<role>/<id>/status` (retained), `<role>/<id>/down` and `<role>/<id>/up`, where the role is
`node` or `sender`; `node/<id>/peers`, which all nodes read; and `run/<id>/progress` (retained). An empty
retained message means gone.
"""

from typing import Any

from msgspec import Struct

from node_agent.accounts import News
from node_agent.machine import Behaviour
from node_agent.peer import Charter
from node_agent.rules import CachedLayer
from registry.manifests import Blob, ImageConfig
from registry.tc import Counters, Link
from workloads.faults import Fault
from workloads.model import Image, Node
from workloads.scenario import Scale

PROTOCOL = 2
"""Raise it with any change here: a controller refuses agents of another."""


class Status(Struct):
    """An agent's announcement. Every field has a default, so that any release can read any other's."""

    id: str = ""
    protocol: int = 0
    version: str = ""
    boot: str = ""
    """Changes whenever the process starts."""
    state: str = "free"
    """free, busy, or unfit."""
    run: str | None = None
    name: str | None = None
    """The scenario's name for it, during a run."""
    platform: str = ""
    kind: str = "local"
    """Agents of one kind share a calibration: a laptop's replicas do, and each host of a lab is its own."""
    labels: list[str] = []
    problems: list[str] = []
    """What it cannot enforce, each with the remedy."""
    context: dict[str, float] = {}


class NodeProgress(Struct):
    name: str
    agent: str
    running: int
    queued: int
    pulling: bool
    cache_used: int
    cache: int
    bytes_pulled: int


class Progress(Struct):
    run: str
    scenario: str
    policy: str
    now: float
    finished: int
    tasks: int
    nodes: list[NodeProgress]


class Message(Struct, tag=True, omit_defaults=True):
    """Sent through a `Channel`, which delivers each once and in order."""


class Claim(Message):
    """Opens a run. The claim lapses once the controller has been silent for `lease` seconds."""

    lease: float


class Release(Message):
    pass


class Done(Message):
    """The answer to a request that has no other."""


class Failed(Message):
    reason: str


class Claimed(Message):
    address: str = ""
    """The node's end of its connection to the registry."""
    peers: list[str] = []
    """The addresses from which a sender has connections."""


class Source(Struct):
    """Where an image's layers come from, and how it asks to be run."""

    repository: str
    blobs: dict[str, Blob]
    config: ImageConfig = ImageConfig()


class Configure(Message):
    """Tells an agent what to be. All values are the scenario's own; the agent scales them."""

    node: Node
    behaviour: Behaviour
    seed: int
    scale: Scale
    images: list[Image]
    sources: dict[str, Source]
    starting_layers: dict[str, int]
    network: bool
    steps: list[Fault] = []
    """Its part of the timetable."""
    command_limit: float | None = None
    job: "Submit | None" = None
    """Given if it is to choose its own tasks."""


class Begin(Message):
    epoch: float
    """Scenario time 0, on the agent's monotonic clock."""
    since: float = 0.0
    """When this node came in."""


class Order(Struct, omit_defaults=True):
    """A task, as far as its node needs to know it."""

    name: str
    image: str
    duration: float
    cpu: float
    memory: int
    attempt: int = 1
    work: float | None = None
    command: str | None = None
    resources: tuple[tuple[str, float], ...] = ()
    service: str | None = None
    input: int = 0
    input_blob: Blob | None = None
    input_rate: float | None = None
    input_port: int | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    # Only in a shared list.
    arrival: float = 0.0
    node: str | None = None
    job: str | None = None
    after: tuple[str, ...] = ()


class Submit(Struct):
    """The shared list, and how to reach the others who have it."""

    run: str
    charter: Charter
    orders: list[Order]
    last_return: float
    secret: str
    """Signs requests for data objects."""
    agents: dict[str, str]
    """The node that each agent plays."""
    addresses: dict[str, str]
    links: dict[str, Link]
    """Real rates to the other nodes."""
    uplink: float | None


class Loss(Message):
    """A peer is lost. Of its results, only these reached the controller."""

    node: str
    recorded: dict[str, str]


class Idle(Message):
    idle: bool


class Healed(Message):
    """Follows all the events that a node kept while it was cut off."""

    at: float


class Gossip(Struct):
    """What a node tells its peers: its news from number `first` on, and from where it wants theirs."""

    run: str
    life: int
    first: int
    news: list[News]
    wants: dict[str, int]
    busy: bool


class Assign(Message):
    orders: list[Order]


class Happened(Message):
    """An event, stamped on the agent's monotonic clock."""

    time: float
    kind: str
    task: str | None
    attempt: int
    detail: Any


class Ask(Message):
    """A question for the user's eviction rule."""

    layers: list[CachedLayer]
    needed: int


class Victims(Message):
    layers: list[str]


class Shape(Message):
    """Real rates, by the nodes' addresses."""

    links: dict[str, Link]
    uplink: float | None
    changes: list[tuple[float, str, Link]] = []
    """In real seconds from the epoch that `Begin` gives."""


class Lift(Message):
    """Takes the limit off a link, or puts it back."""

    address: str
    lifted: bool


class Lanes(Message):
    """(address, port, rate) of the radio channels to open, and (address, port) of those to close first."""

    opened: list[tuple[str, int, float]]
    closed: list[tuple[str, int]]


class Count(Message):
    pass


class Counted(Message):
    counters: dict[str, Counters]


Down = Claim | Release | Configure | Begin | Assign | Victims | Loss | Shape | Lift | Lanes | Count
Up = Done | Failed | Claimed | Happened | Ask | Idle | Healed | Counted


class Envelope(Struct, omit_defaults=True):
    protocol: int
    run: str
    first: int
    """The sequence number of the first message here, counting from 0."""
    received: int
    """How many messages the sender has had from the other side."""
    sent_at: float
    echo: tuple[float, float] | None = None
    """The other side's latest `sent_at`, and when that came in."""
    ping: bool = False
    """Asks for an envelope in return at once."""
    messages: list[Down | Up] = []
