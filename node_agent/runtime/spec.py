"""What a container is asked to do, and how it ended. Seconds, cores and bytes are real, not scaled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Hold:
    """A process that lives this long and uses next to no CPU."""

    seconds: float


@dataclass(frozen=True)
class Burn:
    """Processes that together consume this much CPU time, as fast as the quota lets them."""

    core_seconds: float


@dataclass(frozen=True)
class Command:
    """A program of the image, or else one of busybox's."""

    argv: Sequence[str]


@dataclass(frozen=True)
class ContainerSpec:
    layers: Sequence[Path]
    """Unpacked layers, base first. They may repeat."""
    cpu: float
    """Cores; 0 leaves only the node's limit."""
    memory: int
    """Bytes; 0 leaves only the node's limit."""
    program: Hold | Burn | Command
    env: Sequence[str] = ()
    """`NAME=value` entries; the last of a name wins. With `user` and `workdir`, for a `Command` only."""
    user: str = ""
    """An image's User field: `name`, `uid`, `name:group` or `uid:gid`."""
    workdir: str = ""
    network: bool = False
    """Share the node's network. Otherwise there is only a private loopback."""


@dataclass(frozen=True)
class Exit:
    status: Literal["done", "failed", "oom"]
    code: int
    """As a shell reports it: 128 + the signal if killed, 125 if the container did not start."""
    ended: float
    """On `time.monotonic()`."""
    cpu_seconds: float = 0.0
    memory_peak: int = 0
    output: str = ""
    """The tail of standard output and error, interleaved."""
    reason: str = ""
    """Why the status is not `done`."""


class StartError(Exception):
    """A container cannot start. The message becomes the reason of its `Exit`."""
