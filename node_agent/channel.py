"""Messages once and in order between a controller and one agent, over a transport that may drop or repeat.

Each envelope also acknowledges, keeps the lease alive, and carries a reading of the two clocks.
"""

import math
from collections import deque
from itertools import islice

from node_agent.messages import PROTOCOL, Down, Envelope, Up

RESEND_SECONDS = 1.0
"""A message that the other side still lacks after this long was dropped."""
DRIFT = 50e-6
"""Seconds per second by which two quartz clocks may part, and so by which an old reading loses worth."""
MOST_IN_ENVELOPE = 1000


class Channel:
    """One end. It does no I/O: `outgoing` gives envelopes to publish; `incoming` takes the other end's."""

    def __init__(self, run: str) -> None:
        self.run = run
        self.offset = 0.0
        """The other side's clock less this side's."""
        self.uncertainty = math.inf
        self._measured_at = 0.0
        self._unacknowledged: deque[Down | Up] = deque()
        self._sent_at: deque[float] = deque()  # of those of them that have left
        self._acknowledged = self._received = 0
        self._echo: tuple[float, float] | None = None
        self._pinged = False

    @property
    def due(self) -> bool:
        """Whether an envelope should leave now, without waiting for the next heartbeat."""
        return self._pinged or len(self._sent_at) < len(self._unacknowledged)

    def send(self, message: Down | Up) -> None:
        self._unacknowledged.append(message)

    def outgoing(self, now: float, ping: bool = False) -> Envelope:
        gone = len(self._sent_at)
        fresh = len(self._unacknowledged) - gone
        # From the right, so that the cost does not grow with what is in flight.
        messages = list(islice(reversed(self._unacknowledged), max(0, fresh - MOST_IN_ENVELOPE), fresh))[::-1]
        self._sent_at.extend([now] * len(messages))
        self._pinged = False
        first = self._acknowledged + gone
        return Envelope(PROTOCOL, self.run, first, self._received, now, self._echo, ping, messages)

    def incoming(self, now: float, envelope: Envelope) -> list[Down | Up]:
        """The messages that are new. Those after a gap are dropped, and come again with what is missing."""
        self._echo, self._pinged = (envelope.sent_at, now), self._pinged or envelope.ping
        while self._acknowledged < envelope.received and self._unacknowledged:
            self._acknowledged += 1
            self._unacknowledged.popleft()
            if self._sent_at:
                self._sent_at.popleft()
        if envelope.echo:
            self._read_clocks(envelope.echo[0], envelope.echo[1], envelope.sent_at, now)
        # The echo dates the acknowledgement, so that a backlog of old envelopes causes no resending.
        written = envelope.echo[0] if envelope.echo else now
        if self._sent_at and written - self._sent_at[0] > RESEND_SECONDS:
            self._sent_at.clear()
        if envelope.first > self._received:
            return []
        fresh = envelope.messages[self._received - envelope.first :]
        self._received += len(fresh)
        return fresh

    def resend(self) -> None:
        """Sends again all that is not acknowledged, as after a lost connection."""
        self._sent_at.clear()

    def _read_clocks(self, left: float, arrived: float, answered: float, now: float) -> None:
        """As NTP does: the true offset lies within half the round trip of the estimate."""
        uncertainty = abs((now - left) - (answered - arrived)) / 2 + DRIFT * (answered - arrived)
        if uncertainty < self.uncertainty + DRIFT * (now - self._measured_at):
            self.offset = ((arrived - left) + (answered - now)) / 2
            self.uncertainty, self._measured_at = uncertainty, now
