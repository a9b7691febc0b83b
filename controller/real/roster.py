"""Which nodes are in play. It follows the timetable, and wins back the agents that it has lost."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from controller.presence import Presence
from controller.real.crew import Crew
from controller.real.links import Links
from controller.real.switchboard import Gone
from node_agent.messages import Claimed, Configure, Done, Down, Failed, Healed, Status, Up
from workloads import faults
from workloads.faults import Fault

RETURN_SECONDS = 30
"""Real seconds for which tasks wait for a lost node whose agent has not answered."""
PREPARE_SECONDS = 3600
"""The longest that a node may take to warm its cache."""
DYING_SECONDS = 3
"""An agent that was to crash and has not started anew by then is claimed as it is."""
MOST_SURPRISES = 5
"""A node that fails this often, unasked, is left out."""


class _State(Enum):
    PLAYING = auto()
    DYING = auto()
    CLAIMING = auto()
    PREPARING = auto()
    READY = auto()
    DISMISSED = auto()


_PATIENCE = {_State.CLAIMING: RETURN_SECONDS, _State.PREPARING: PREPARE_SECONDS, _State.DISMISSED: 0}


@dataclass
class _Seat:
    index: int
    name: str
    agent: str
    state: _State = _State.READY
    wanted: bool = True
    """The timetable has it in the run at this time."""
    since: float = 0.0
    """When it last went, or was due back."""
    boot: str = ""
    surprises: int = 0
    overdue: bool = False
    silent_until: float = 0.0
    """The time of its last heal; infinity while it is cut off."""
    healed: float = 0.0
    """The last heal that it has confirmed."""


class Stage(Protocol):
    """What the roster needs of the run."""

    def now(self) -> float: ...
    def setup(self, index: int) -> Configure: ...
    def begin(self, index: int, since: float) -> None: ...
    def lose(self, index: int, expected: bool) -> None: ...
    def doubt(self, reason: str) -> None: ...


class Roster:
    def __init__(
        self, crew: Crew, links: Links, presence: Presence, steps: Sequence[Fault], pace: float, stage: Stage
    ) -> None:
        """All agents have been told what to be."""
        self._crew, self._links, self._presence, self._stage = crew, links, presence, stage
        self._steps, self._pace = deque(steps), pace
        pairs = zip(presence.cluster.nodes, crew.agents, strict=True)
        self._seats = {agent: _Seat(node.index, node.name, agent) for node, agent in pairs}
        self._by_name = {seat.name: seat for seat in self._seats.values()}
        self._away: dict[str, _Seat] = {}

    @property
    def next_time(self) -> float:
        return self._steps[0].at if self._steps else math.inf

    @property
    def settled(self) -> bool:
        """Whether no node is on its way back."""
        return not any(seat.wanted and not seat.overdue for seat in self._away.values())

    @property
    def in_touch(self) -> bool:
        """Whether every node that was cut off has handed in its events."""
        return all(seat.healed >= seat.silent_until for seat in self._seats.values())

    def playing(self) -> list[str]:
        return [agent for agent, seat in self._seats.items() if seat.state is _State.PLAYING]

    def open(self) -> None:
        """Before the first plan: leaves out the nodes that are not there at the start."""
        absent = {step.node or "": step for step in self._steps if step.kind == faults.ABSENT}
        for name, seat in self._by_name.items():
            seat.state = _State.READY if name in absent else _State.PLAYING
        for name, step in absent.items():
            self._steps.remove(step)
            self._presence.note(0.0, step)
            seat = self._away[name] = self._by_name[name]
            seat.wanted = False
            self._stage.lose(seat.index, bool(step.value))

    def follow(self) -> None:
        """Takes the steps that are due, and sees to the nodes that are away."""
        now, board = self._stage.now(), self._crew.switchboard
        while self._steps and self._steps[0].at <= now:
            self._take(self._steps.popleft(), now)
        for seat in list(self._away.values()):
            waited = time.monotonic() - seat.since
            if seat.state is _State.DYING:
                if (
                    board.statuses.get(seat.agent, Status()).boot not in ("", seat.boot)
                    or waited > DYING_SECONDS
                ):
                    self._claim(seat)
            elif seat.state is _State.READY and seat.wanted:
                seat.state, seat.overdue = _State.PLAYING, False
                del self._away[seat.name]
                self._presence.back(now, seat.index)
                self._stage.begin(seat.index, now)
            elif seat.wanted and not seat.overdue and waited > _PATIENCE[seat.state]:
                seat.overdue = True
                self._stage.doubt(f"node {seat.name} did not come back")
                self._presence.given_up(now, seat.index)

    def hear(self, member: str, message: Down | Up | Gone) -> int | None:
        """The index of the member's node, if that is in play and the message is not for the roster."""
        if (seat := self._seats.get(member)) is None:
            return None
        if isinstance(message, Gone | Failed):
            self.follow()  # it may be what the timetable asked for
            self._surprise(seat, message)
        elif isinstance(message, Claimed) and seat.state is _State.CLAIMING:
            seat.state = _State.PREPARING
            self._links.lift(seat.index, message.address)
            self._crew.switchboard.send(member, self._stage.setup(seat.index))
        elif isinstance(message, Done) and seat.state is _State.PREPARING:
            seat.state = _State.READY
            self._links.restore(seat.index)
        elif isinstance(message, Healed):
            seat.healed = message.at
        elif seat.state is _State.PLAYING:
            return seat.index
        return None

    def _take(self, step: Fault, now: float) -> None:
        self._presence.note(step.at, step)
        if (seat := self._by_name.get(step.node or "")) is None:
            return
        playing, board = seat.state is _State.PLAYING, self._crew.switchboard
        if step.kind in faults.GOES:
            seat.wanted = False
            if playing:
                self._lose(seat, bool(step.value))
                if step.kind == faults.LAPSE:
                    self._claim(seat)
            elif not step.value:
                self._presence.given_up(now, seat.index)
        elif step.kind in faults.COMES:
            seat.wanted, seat.overdue = True, False
            seat.since = time.monotonic()
        elif step.kind == faults.PARTITION:
            board.excuse(seat.agent, step.value * self._pace)
            seat.silent_until = math.inf if playing else 0.0
        elif step.kind == faults.HEAL and seat.silent_until:
            seat.silent_until = step.at

    def _surprise(self, seat: _Seat, message: Gone | Failed) -> None:
        if seat.state in (_State.DYING, _State.DISMISSED):
            return
        if seat.state is not _State.CLAIMING or isinstance(message, Failed):
            self._stage.doubt(f"node {seat.name} was lost: {message.reason}")
            seat.surprises += 1
        if seat.state is _State.PLAYING:
            self._lose(seat, expected=True)
        if seat.surprises < MOST_SURPRISES:
            self._claim(seat)
        else:
            seat.state = _State.DISMISSED
            self._crew.dismiss(seat.agent)

    def _lose(self, seat: _Seat, expected: bool) -> None:
        board = self._crew.switchboard
        seat.state, seat.since, seat.silent_until = _State.DYING, time.monotonic(), 0.0
        seat.boot = board.boot(seat.agent)
        board.hang_up(seat.agent)
        self._away[seat.name] = seat
        self._stage.lose(seat.index, expected)

    def _claim(self, seat: _Seat) -> None:
        seat.state = _State.CLAIMING
        self._crew.claim_again(seat.agent)
