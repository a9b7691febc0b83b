"""The event log: the only source of results, on either clock."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

# The dispatcher's events.
READY: Final = "ready"  # the last parent of the task is done
DEFER: Final = "defer"  # the task waits for the next decision
DISPATCH: Final = "dispatch"  # detail: the cores given to it
REJECT: Final = "reject"  # detail: why no node can run it
LOST: Final = "lost"  # this attempt went down with its node
DOWN: Final = "down"  # the node is gone, with all that it held
UP: Final = "up"  # the node has joined or come back, as it was when the run began
FAULT: Final = "fault"  # a step of the scenario's timetable; detail: its kind and value
SUBMIT: Final = "submit"  # the nodes have the list of tasks, and each dispatches to itself
STOP: Final = "stop"  # the run is over; detail: why, if tasks were left

# A node's events.
WARM: Final = "warm"  # detail: the layers in the cache before the run
ADMIT: Final = "admit"  # the task holds its quota from now
EVICT: Final = "evict"  # detail: the layers
PULL: Final = "pull"  # detail: the layers
PULLED: Final = "pulled"  # detail: their bytes, or None if the pull failed
FETCH: Final = "fetch"  # the task's input begins to arrive
FETCHED: Final = "fetched"  # detail: its bytes, or None if the transfer failed
START: Final = "start"
END: Final = "end"  # detail: done, failed or oom; or DUPLICATE
READ: Final = "read"  # a data object has come; detail: the object, the peer, its bytes and the seconds
WRITE: Final = "write"  # a copy of one is stored; detail: the same
EXIT: Final = "exit"  # measured runs; detail: the exit code, usage, output and reason
CONTEXT: Final = "context"  # measured runs; detail: a sample of the node's load
OF_A_NODE: Final = frozenset(
    {ADMIT, EVICT, PULL, PULLED, FETCH, FETCHED, START, END, READ, WRITE, EXIT, CONTEXT}
)
"""What an agent may report."""
DUPLICATE: Final = "duplicate"
"""How an attempt ends when its task has an outcome already."""


class Event(NamedTuple):
    time: float
    """Scenario seconds."""
    kind: str
    node: str | None
    task: str | None
    attempt: int
    detail: Any


Log = list[Any]
"""Events laid end to end: `log += event`. Against a list of tuples it halves the memory of a large run.

A node's events stand in the order in which they happened there.
"""
FIELDS: Final = len(Event._fields)


def read(log: Log, start: int = 0) -> Iterator[tuple[float, str, Any, Any, int, Any]]:
    """The events from this index of the log on, as plain tuples."""
    return zip(*[iter(log[start:] if start else log)] * FIELDS, strict=True)
