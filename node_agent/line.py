"""A channel attached to an MQTT topic."""

import asyncio
import logging
import time

import msgspec

from node_agent.channel import Channel
from node_agent.messages import PROTOCOL, Down, Envelope, Up
from node_agent.mqtt import Connection

HEARTBEAT_SECONDS = 1.0

_decoder, _encoder = msgspec.json.Decoder(Envelope), msgspec.json.Encoder()
logger = logging.getLogger(__name__)


def open_envelope(topic: str, payload: bytes) -> Envelope | None:
    """None for anything that is not a valid envelope of this protocol."""
    try:
        envelope = _decoder.decode(payload)
    except msgspec.DecodeError as error:
        logger.warning("dropped a message on %s: %s", topic, error)
        return None
    return envelope if envelope.protocol == PROTOCOL else None


def line_name(run: str, number: int) -> str:
    """A run that claims a member again opens a new line, which replaces those of lower numbers."""
    return f"{run}.{number}" if number else run


def run_and_number(line: str) -> tuple[str, int]:
    run, _, number = line.partition(".")
    return run, int(number) if number.isdecimal() else 0


class Line:
    """What is sent during one turn of the event loop leaves in one envelope."""

    def __init__(self, connection: Connection, topic: str, run: str) -> None:
        self.channel = Channel(run)
        self.silence = 0.0
        """Seconds since the other side was heard, counted in heartbeats: a pause of ours adds nothing."""
        self._connection, self._topic = connection, topic
        self._flushing = False

    def send(self, message: Down | Up) -> None:
        self.channel.send(message)
        self._flush_soon()

    def receive(self, envelope: Envelope) -> list[Down | Up]:
        self.silence = 0.0
        messages = self.channel.incoming(time.monotonic(), envelope)
        if self.channel.due:
            self._flush_soon()
        return messages

    def beat(self) -> None:
        """Call every HEARTBEAT_SECONDS."""
        self.silence += HEARTBEAT_SECONDS
        self.publish()

    def reconnected(self) -> None:
        self.channel.resend()
        self._flush_soon()

    def publish(self, ping: bool = False) -> None:
        self._connection.publish(self._topic, _encoder.encode(self.channel.outgoing(time.monotonic(), ping)))

    def flush(self) -> None:
        self._flushing = False
        while self.channel.due:
            self.publish()

    def _flush_soon(self) -> None:
        if not self._flushing:
            self._flushing = True
            asyncio.get_running_loop().call_soon(self.flush)
