"""What nodes that schedule themselves have in common: communities, jobs' requirements and data objects."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Job:
    """Where a job's tasks may run, and what must hold on a node before one starts there."""

    communities: tuple[str, ...] = ()
    """It goes to the least loaded of these. With none, to all nodes."""
    free_memory: int = 0
    free_disk: int = 0
    max_load: float | None = None
    """Of the load average, per core."""


@dataclass(frozen=True, slots=True)
class DataObject:
    size: int
    community: str | None = None
    """Its primary copy lies on a member. With none, on any node."""


@dataclass(frozen=True, slots=True)
class Sharing:
    communities: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    jobs: Mapping[str, Job] = field(default_factory=dict)
    objects: Mapping[str, DataObject] = field(default_factory=dict)
    replicas: int = 3


def content_key(name: str) -> str:
    """What an object is stored and asked for under. It says nothing about where."""
    return hashlib.sha256(name.encode()).hexdigest()


def locations(name: str, members: Collection[str], nodes: Collection[str]) -> list[str]:
    """The `nodes` in the order in which they take an object's copies.

    The location key picks the primary among the `members`. Replicas follow the content key round all nodes.
    """
    number, ring = int(content_key(name)[:16], 16), sorted(nodes)
    inside = sorted(set(members).intersection(nodes))
    primary = [inside[number % len(inside)]] if inside else []
    turn = number % len(ring) if ring else 0
    return list(dict.fromkeys([*primary, *ring[turn:], *ring[:turn]]))
