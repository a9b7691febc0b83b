"""A connection to the broker that comes back by itself."""

import asyncio
import json
import logging
import os
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import aiomqtt

from workloads.errors import PlatformError

CREDENTIALS_FORMAT = 1
KEEPALIVE_SECONDS = 30
_RETRY_SECONDS = (0.05, 2.0)
_HANG_UP = ""  # in place of a topic
_STACK_SERVICES, _DOCKER_RESOLVER = ("broker", "registry"), "127.0.0.11"

logger = logging.getLogger(__name__)


def lab_username(host: str) -> str:
    """Also the host's client id. The prefix keeps it from any id that a controller or a sender has."""
    return f"node.{host}"


def protected_url(variable: str, resolver: Path = Path("/etc/resolv.conf")) -> str:
    """The server that a variable names, unless passwords would cross a network to it in the clear."""
    url = os.environ[variable]
    parts = urlsplit(url)
    if parts.scheme in ("mqtts", "https") or _is_local(parts.hostname or "", resolver):
        return url
    raise PlatformError(
        f"{variable}={url} is on another machine, and has no TLS. Use mqtts:// or https:// with "
        "TESTBED_CA, as `testbed lab deploy` sets up."
    )


def _is_local(host: str, resolver: Path) -> bool:
    """Loopback, or a service on the stack's own network, whose names Docker's resolver gives out."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        in_stack = host in _STACK_SERVICES and resolver.exists() and _DOCKER_RESOLVER in resolver.read_text()
        return in_stack or host == "localhost"


@dataclass(frozen=True)
class Broker:
    url: str
    """mqtt://host:port, or mqtts:// for TLS."""
    username: str
    password: str = field(repr=False)
    ca_file: str | None = None

    @classmethod
    def from_environment(cls) -> "Broker":
        path = Path(os.environ["TESTBED_CREDENTIALS"])
        stored = json.loads(path.read_bytes())
        if stored.get("format") != CREDENTIALS_FORMAT:
            raise PlatformError(f"{path} is not of format {CREDENTIALS_FORMAT}; upgrade edge-testbed")
        url, ca_file = protected_url("TESTBED_BROKER"), os.environ.get("TESTBED_CA")
        return cls(url, stored["username"], stored["password"], ca_file)


class Connection:
    """Everything goes at QoS 0, and what is published while the broker is away is dropped.

    The broker keeps nothing over a restart, so delivery is the application's job: see `Channel`.
    """

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        topics: Sequence[str],
        received: Callable[[str, bytes], None],
        connected: Callable[[], None] = lambda: None,
        cleared_at_death: str | None = None,
    ) -> None:
        """`cleared_at_death` is a retained topic that the broker empties when this connection breaks."""
        self._broker, self._client_id, self._topics = broker, client_id, topics
        self._received, self._connected, self._will = received, connected, cleared_at_death
        self._outbox: asyncio.Queue[tuple[str, bytes, bool]] | None = None
        self._hurry = asyncio.Event()
        self.connections = 0
        self.last_error = "no attempt has ended"

    @property
    def up(self) -> bool:
        return self._outbox is not None

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        if self._outbox is not None:
            self._outbox.put_nowait((topic, payload, retain))

    def redial(self, url: str | None = None) -> None:
        """Connects anew at once, perhaps to another address of the same broker."""
        self._broker = replace(self._broker, url=url or self._broker.url)
        self.publish(_HANG_UP, b"")
        self._hurry.set()

    async def run(self) -> None:
        """Stays connected until cancelled."""
        delay = _RETRY_SECONDS[0]
        while True:
            before = self.connections
            self._hurry.clear()
            try:
                await self._serve()
            except* aiomqtt.MqttError as errors:
                if (error := str(errors.exceptions[0])) != self.last_error:
                    logger.info("%s: %s; trying again", self._broker.url, error)
                self.last_error = error
            _end_if_cancelled()
            delay = _RETRY_SECONDS[0] if self.connections > before else min(delay * 1.5, _RETRY_SECONDS[1])
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._hurry.wait()

    async def _serve(self) -> None:
        broker, address = self._broker, urlsplit(self._broker.url)
        secure = address.scheme == "mqtts"
        async with aiomqtt.Client(
            address.hostname or "",
            address.port or (8883 if secure else 1883),
            username=broker.username,
            password=broker.password,
            identifier=self._client_id,
            keepalive=KEEPALIVE_SECONDS,
            will=aiomqtt.Will(self._will, b"", retain=True) if self._will else None,
            tls_context=ssl.create_default_context(cafile=broker.ca_file) if secure else None,
            # Nagle's algorithm would hold a small message back for 40 ms.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        ) as client:
            await client.subscribe([(topic, 0) for topic in self._topics])
            _end_if_cancelled()
            self._outbox = outbox = asyncio.Queue[tuple[str, bytes, bool]]()
            self.connections += 1
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._send(client, outbox))
                    self._connected()
                    async for message in client.messages:
                        self._received(message.topic.value, message.payload)
            except asyncio.CancelledError:
                # A clean goodbye discards the will.
                if self._will:
                    await client.publish(self._will, b"", retain=True, timeout=1)
                raise
            finally:
                self._outbox = None

    @staticmethod
    async def _send(client: aiomqtt.Client, outbox: asyncio.Queue[tuple[str, bytes, bool]]) -> None:
        while True:
            topic, payload, retain = await outbox.get()
            if topic == _HANG_UP:
                raise aiomqtt.MqttError("hung up")
            await client.publish(topic, payload, retain=retain)
            _end_if_cancelled()


def _end_if_cancelled() -> None:
    """A cancellation can get lost in aiomqtt: Python 3.11's `wait_for` drops one that meets its result."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
