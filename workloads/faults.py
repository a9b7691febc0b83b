"""What a scenario does to its nodes and links, and when."""

from collections.abc import Sequence
from typing import Final, NamedTuple

BANDWIDTH: Final = "bandwidth"  # value: the link's rate from now on
LOAD: Final = "load"  # value: the cores that other work asks for from now on
CRASH: Final = "crash"
RESTART: Final = "restart"
JOIN: Final = "join"
PARTITION: Final = "partition"
HEAL: Final = "heal"
REGISTRY_DOWN: Final = "registry-down"
REGISTRY_UP: Final = "registry-up"
KINDS: Final = (BANDWIDTH, LOAD, CRASH, RESTART, JOIN, PARTITION, HEAL, REGISTRY_DOWN, REGISTRY_UP)

# Steps that only a timetable has.
ABSENT: Final = "absent"  # the node is not there when the run starts
LAPSE: Final = "lapse"  # it has been cut off for so long that it counts as lost
REJOIN: Final = "rejoin"  # the heal after a lapse
GOES: Final = (CRASH, ABSENT, LAPSE)
COMES: Final = (RESTART, JOIN, REJOIN)


class Fault(NamedTuple):
    at: float
    kind: str
    node: str | None = None
    """None for the registry's."""
    value: float = 0.0


def timetable(faults: Sequence[Fault], lost_after: float) -> list[Fault]:
    """The faults as the steps of a run, in order.

    A step of GOES has the value 1 if the node comes back. A partition's value is how long it lasts.
    """
    steps: list[Fault] = []
    away: dict[str | None, int] = {}  # where each node last went or was cut off
    for fault in faults:
        at, kind, node, _ = fault
        if kind == JOIN:
            steps.insert(0, Fault(0.0, ABSENT, node, 1))
            away = {name: place + 1 for name, place in away.items()}
        elif kind in (CRASH, PARTITION):
            away[node] = len(steps)
            fault = Fault(at, ABSENT, node) if kind == CRASH and not at else fault
        elif kind == RESTART:
            steps[away[node]] = steps[away[node]]._replace(value=1)
        elif kind == HEAL:
            cut = steps[away[node]]
            steps[away[node]] = cut._replace(value=min(at - cut.at, lost_after))
            if at - cut.at > lost_after:
                steps.append(Fault(cut.at + lost_after, LAPSE, node, 1))
                fault = Fault(at, REJOIN, node)
        steps.append(fault)
    return sorted(steps, key=lambda step: step.at)


def outages(steps: Sequence[Fault], node: str) -> list[tuple[float, float]]:
    """From when to when the node cannot reach the registry. They may overlap."""
    found, began = [], {}
    for at, kind, name, _ in steps:
        if name in (None, node):
            if kind in (PARTITION, REGISTRY_DOWN):
                began[name] = at
            elif kind in (HEAL, REJOIN, REGISTRY_UP):
                found.append((began.pop(name), at))
    return found
