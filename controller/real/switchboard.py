"""The controller's end of the broker, in a thread of its own.

Leases stay alive and events are acknowledged however long a policy thinks.
"""

import asyncio
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Self

import msgspec

from node_agent.line import HEARTBEAT_SECONDS, Line, line_name, open_envelope
from node_agent.messages import Down, Progress, Status, Up
from node_agent.mqtt import Broker, Connection

LOST_SECONDS = 10
"""A member that is silent for this long, while the broker is there, is lost."""
HELD_UP_SECONDS = 1.0
"""A message that takes this long to arrive has met a fault."""
GRACE_SECONDS = 3.0
"""What a member may take to find its way back after a partition."""
_TOPICS = [f"{role}/+/{kind}" for role in ("node", "sender") for kind in ("status", "up")]


@dataclass(frozen=True)
class Gone:
    """Put in the inbox in place of a message, once, when a member is lost."""

    reason: str


class Switchboard:
    """Members go by `<role>/<id>`. Every method may be called from another thread."""

    def __init__(self, broker: Broker, run: str) -> None:
        self.run = run
        self.inbox: queue.SimpleQueue[tuple[str, Down | Up | Gone]] = queue.SimpleQueue()
        self.statuses: dict[str, Status] = {}
        """Replaced, never changed, so that it can be read at any time."""
        self.away = 0.0
        """Seconds since the broker was last there."""
        self.held_up: dict[str, float] = {}
        """The longest delay of each member's messages, if that was a fault and not excused."""
        self._lines: dict[str, Line] = {}
        self._dials: Counter[str] = Counter()
        self._excused: dict[str, float] = {}
        self._boots: dict[str, str] = {}
        self._progress = f"run/{run}/progress"
        self.connection = Connection(
            broker, f"controller-{run}", _TOPICS, self._received, self._connected, self._progress
        )
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._loop.call_soon_threadsafe(self._serving.cancel)
        self._thread.join(5)

    def send(self, member: str, message: Down) -> None:
        self._loop.call_soon_threadsafe(self._send, member, message)

    def ping(self, member: str) -> None:
        """Takes one more reading of the member's clock."""
        self._with_line(member, lambda line: line.publish(ping=True))

    def hang_up(self, member: str) -> None:
        """Stops talking to the member, after what was sent. Whatever is sent later opens a new line."""

        def close(line: Line) -> None:
            line.flush()
            del self._lines[member]
            self._boots.pop(member, None)

        self._with_line(member, close)

    def excuse(self, member: str, seconds: float) -> None:
        """The member is meant to be silent for this long."""
        self._excused[member] = time.monotonic() + seconds + GRACE_SECONDS

    def boot(self, member: str) -> str:
        """Names the process that the member's line leads to."""
        return self._boots.get(member, "")

    def redirect(self, url: str) -> None:
        """The broker is now at this address."""

        def redial() -> None:
            if not self.connection.up:
                self.connection.redial(url)

        with suppress(RuntimeError):  # the run has just ended
            self._loop.call_soon_threadsafe(redial)

    def clock(self, member: str) -> tuple[float, float]:
        """The member's clock less ours, and the uncertainty of that."""
        channel = self._lines[member].channel
        return channel.offset, channel.uncertainty

    def show(self, progress: Progress) -> None:
        payload = msgspec.json.encode(progress)
        self._loop.call_soon_threadsafe(self.connection.publish, self._progress, payload, True)

    def _with_line(self, member: str, act: Callable[[Line], None]) -> None:
        self._loop.call_soon_threadsafe(lambda: act(self._lines[member]) if member in self._lines else None)

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._serving)
        self._loop.close()

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.connection.run())
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                self.away = 0 if self.connection.up else self.away + HEARTBEAT_SECONDS
                for member, line in self._lines.items():
                    if self.connection.up:
                        line.beat()
                    if self._is_excused(member):
                        line.silence = 0.0
                    elif line.silence > LOST_SECONDS:
                        self._lose(member, f"it was silent for {LOST_SECONDS} s")
                    elif self.away > 3 * LOST_SECONDS:
                        self._lose(member, f"the broker was away for {3 * LOST_SECONDS} s")

    def _is_excused(self, member: str) -> bool:
        return member in self._excused and time.monotonic() < self._excused[member]

    def _send(self, member: str, message: Down) -> None:
        if member not in self._lines:
            name = line_name(self.run, self._dials[member])
            self._dials[member] += 1
            self._lines[member] = Line(self.connection, f"{member}/down", name)
            self._boots[member] = self.statuses.get(member, Status()).boot
        self._lines[member].send(message)

    def _lose(self, member: str, reason: str) -> None:
        if self._boots.pop(member, None) is not None:
            self.inbox.put((member, Gone(reason)))

    def _connected(self) -> None:
        for line in self._lines.values():
            # After a restart of the broker, members need time of their own to find it again.
            line.silence = -LOST_SECONDS
            line.reconnected()

    def _received(self, topic: str, payload: bytes) -> None:
        member, _, kind = topic.rpartition("/")
        if kind == "status":
            self._note(member, payload)
        elif (line := self._lines.get(member)) and (envelope := open_envelope(topic, payload)):
            if envelope.run != line.channel.run:
                return
            for message in line.receive(envelope):
                self.inbox.put((member, message))
            delay = time.monotonic() - (envelope.sent_at - line.channel.offset) - line.channel.uncertainty
            if delay > max(HELD_UP_SECONDS, self.held_up.get(member, 0)) and not self._is_excused(member):
                self.held_up[member] = delay

    def _note(self, member: str, payload: bytes) -> None:
        statuses = dict(self.statuses)
        try:
            status = statuses[member] = msgspec.json.decode(payload, type=Status)
        except msgspec.DecodeError:
            statuses.pop(member, None)
        else:
            if self._boots.get(member, status.boot) != status.boot:
                self._lose(member, "it restarted")
            elif (line := self._lines.get(member)) and (status.run != self.run or self._is_excused(member)):
                # It has just connected or come free, and may have missed its claim or what followed.
                line.reconnected()
        self.statuses = statuses
