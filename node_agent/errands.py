"""Which nodes a task's data objects are read from and written to. It does no I/O.

An errand yields one move at a time, and is resumed with whether that worked. It returns why it failed.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Final, NamedTuple

from node_agent.accounts import Stored
from node_agent.events import READ, WRITE
from node_agent.peer import Peer
from workloads import faults
from workloads.faults import Fault
from workloads.model import Task
from workloads.sharing import locations

PAUSE: Final = "pause"
RETRY_SECONDS = 1.0


class Move(NamedTuple):
    kind: str
    """READ, WRITE, or a PAUSE of RETRY_SECONDS."""
    name: str = ""
    peer: str = ""

    def facts(self, mover: Peer, seconds: float) -> dict[str, object]:
        """The detail of its event."""
        size = mover.charter.sharing.objects[self.name].size
        return {"object": self.name, "peer": self.peer, "bytes": size, "seconds": seconds}


Errand = Generator[Move, bool, str | None]


def last_return(steps: Sequence[Fault]) -> float:
    """Until this time, an object that no node has may yet turn up."""
    return max(
        (step.at + RETRY_SECONDS for step in steps if step.kind in (*faults.COMES, faults.HEAL)), default=0
    )


def reading(peer: Peer, task: Task, worth_waiting: Callable[[], bool]) -> Errand:
    for name in task.reads:
        while not (yield from _look_up(peer, name)):
            if not worth_waiting():
                return f'no node that can be reached has object "{name}"'
            yield Move(PAUSE)
    return None


def _look_up(peer: Peer, name: str) -> Generator[Move, bool, bool]:
    """Its own copy, then the known holders; then every other node, as the index may have gone with a node."""
    own = [peer.name] if name in peer.objects else []
    others = [node for node in (*peer.holders(name), *peer.charter.nodes) if node != peer.name]
    for node in dict.fromkeys([*own, *others]):
        if node not in peer.accounts.missed and (yield Move(READ, name, node)):
            return True
    return False


def writing(peer: Peer, task: Task) -> Errand:
    charter = peer.charter
    for name in task.writes:
        members = charter.members(charter.sharing.objects[name].community)
        reachable, holders = set(charter.nodes) - peer.accounts.missed, list[str]()
        while len(holders) < charter.sharing.replicas:
            node = next((node for node in locations(name, members, reachable) if node not in holders), None)
            if node is None:
                break
            if (yield Move(WRITE, name, node)):
                holders.append(node)
            else:
                reachable.remove(node)
        if not holders:
            return f'no node could store object "{name}"'
        peer.tell(Stored(name, holders))
    return None
