"""A member of the pool: it announces itself, takes claims, and ends a run whose lease has lapsed."""

import asyncio
import logging
import signal
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

import msgspec

from node_agent.line import HEARTBEAT_SECONDS, Line, open_envelope, run_and_number
from node_agent.messages import PROTOCOL, Claim, Down, Failed, Release, Status, Up
from node_agent.mqtt import Broker, Connection

STATUS_SECONDS = 10
LEASES_WITHOUT_BROKER = 3
"""While the broker is away the controller may well be there, so a lease lasts this many times as long."""
_REMEMBERED_RUNS = 100

logger = logging.getLogger(__name__)


class Session:
    """A member's part in one run."""

    async def handle(self, message: Down | Up) -> None:
        """Takes the run's messages one at a time, the claim first. An exception is reported as `Failed`."""
        raise NotImplementedError

    @property
    def carries_on(self) -> bool:
        """Whether it stays in the run for now, however long the controller is silent."""
        return False

    def overhear(self, topic: str, payload: bytes) -> None:
        """Takes what a member of the same role has told its peers."""

    async def close(self) -> None:
        """Leaves nothing of the run behind."""
        raise NotImplementedError


@dataclass
class _Claimed:
    line: Line
    lease: float
    inbox: asyncio.Queue[Down | Up]
    session: Session
    life: asyncio.Task[None]


class Member:
    def __init__(
        self,
        broker: Broker,
        role: str,
        name: str,
        open_session: Callable[[Callable[[Up], None]], Session],
        describe: Callable[[], Status],
        exclusive: bool,
    ) -> None:
        """`open_session` is given the function that sends to the controller."""
        self._topic, self._name, self._boot = f"{role}/{name}", name, uuid.uuid4().hex
        self._open_session, self._describe, self._exclusive = open_session, describe, exclusive
        self._runs: dict[str, _Claimed] = {}
        self._ended: deque[str] = deque(maxlen=_REMEMBERED_RUNS)
        self._version = ""
        with suppress(PackageNotFoundError):
            self._version = version("edge-testbed")
        topics = [f"{self._topic}/down", f"{role}/+/peers"]
        self._connection = Connection(
            broker, name, topics, self._received, self._connected, f"{self._topic}/status"
        )

    async def run(self) -> None:
        """Serves until SIGTERM or SIGINT."""
        serving = asyncio.gather(self._connection.run(), self._keep_time())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving
        self.leave()
        await asyncio.gather(*(claimed.life for claimed in self._runs.values()), return_exceptions=True)

    def leave(self) -> None:
        """Ends its runs."""
        for run in list(self._runs):
            self._end(run)

    def reconnect(self) -> None:
        self._connection.redial()

    def tell_peers(self, payload: bytes) -> None:
        self._connection.publish(f"{self._topic}/peers", payload)

    def announce(self) -> None:
        status = self._describe()
        status.id, status.protocol, status.version, status.boot = (
            self._name,
            PROTOCOL,
            self._version,
            self._boot,
        )
        if self._runs:
            status.state, status.run = "busy", run_and_number(next(reversed(self._runs)))[0]
        self._connection.publish(f"{self._topic}/status", msgspec.json.encode(status), retain=True)

    def _connected(self) -> None:
        logger.info("%s is in the pool", self._topic)
        self.announce()
        for claimed in self._runs.values():
            claimed.line.reconnected()

    def _received(self, topic: str, payload: bytes) -> None:
        if topic.endswith("/peers"):
            for claimed in self._runs.values():
                claimed.session.overhear(topic, payload)
            return
        envelope = open_envelope(topic, payload)
        if envelope is None or envelope.run in self._ended:
            return
        if envelope.run not in self._runs:
            run, number = run_and_number(envelope.run)
            for name in self._runs:
                if (earlier := run_and_number(name))[0] == run and earlier[1] < number:
                    self._end(name)
            opening = envelope.messages[0] if envelope.messages and envelope.first == 0 else None
            if not isinstance(opening, Claim) or (self._exclusive and self._runs):
                return
            line, inbox = (
                Line(self._connection, f"{self._topic}/up", envelope.run),
                asyncio.Queue[Down | Up](),
            )
            session = self._open_session(line.send)
            life = asyncio.create_task(self._serve(line, inbox, session))
            self._runs[envelope.run] = _Claimed(line, opening.lease, inbox, session, life)
            self.announce()
        claimed = self._runs[envelope.run]
        for message in claimed.line.receive(envelope):
            if isinstance(message, Release):
                # Not through the inbox, where it could wait behind a long request.
                self._end(envelope.run)
            else:
                claimed.inbox.put_nowait(message)

    def _end(self, run: str) -> None:
        if run not in self._ended:
            self._ended.append(run)
            # Not at once: a task that is cancelled before its first step never cleans up.
            asyncio.get_running_loop().call_soon(self._runs[run].life.cancel)

    async def _serve(self, line: Line, inbox: asyncio.Queue[Down | Up], session: Session) -> None:
        try:
            while True:
                message = await inbox.get()
                try:
                    await session.handle(message)
                except Exception as error:
                    logger.exception("%s failed", type(message).__name__)
                    line.send(Failed(str(error) or repr(error)))
        finally:
            try:
                await session.close()
            except Exception:
                logger.exception("cleaning up after run %s failed", line.channel.run)
            del self._runs[line.channel.run]
            self.announce()

    async def _keep_time(self) -> None:
        while True:
            for _ in range(round(STATUS_SECONDS / HEARTBEAT_SECONDS)):
                await asyncio.sleep(HEARTBEAT_SECONDS)
                for run, claimed in self._runs.items():
                    claimed.line.beat()
                    if claimed.session.carries_on:
                        claimed.line.silence = 0.0
                    elif not self._connection.up:
                        claimed.line.silence -= HEARTBEAT_SECONDS * (1 - 1 / LEASES_WITHOUT_BROKER)
                    if claimed.line.silence > claimed.lease and run not in self._ended:
                        logger.warning("the controller of run %s is gone; cleaning up", run)
                        self._end(run)
            self.announce()
