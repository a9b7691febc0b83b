"""Spreads a node's news to its peers through the broker, and fetches what it has missed of theirs."""

import asyncio
import logging
from collections.abc import Callable, Mapping

import msgspec

from node_agent.messages import Gossip
from node_agent.peer import Peer

_BEAT_SECONDS = (0.05, 1.0)
_BEATS_UNTIL_MISSED = 4

_decoder = msgspec.json.Decoder(Gossip)
logger = logging.getLogger(__name__)


class Gossiper:
    def __init__(
        self, peer: Peer, run: str, agents: Mapping[str, str], pace: float, publish: Callable[[bytes], None]
    ) -> None:
        """`agents` maps each agent's topic to the node that it plays. `pace` is the scale of time."""
        self._peer, self._run, self._agents, self._publish = peer, run, agents, publish
        patience = peer.charter.lost_after * pace
        self._beat = min(max(patience / _BEATS_UNTIL_MISSED, _BEAT_SECONDS[0]), _BEAT_SECONDS[1])
        self._patience = max(patience, _BEATS_UNTIL_MISSED * self._beat)
        self._silence = {node: 0.0 for node in agents.values() if node != peer.name}
        self._told = 0
        self._busy: set[str] = set()
        self._behind = set(self._silence)

    def caught_up(self, with_missed: bool) -> bool:
        return not (self._behind if with_missed else self._behind - self._peer.accounts.missed)

    @property
    def others_busy(self) -> bool:
        return bool(self._busy - self._peer.accounts.missed)

    def tell(self, always: bool = False) -> None:
        """Publishes the news that has yet to leave, and asks for what is missing."""
        peer, accounts = self._peer, self._peer.accounts
        if always or self._told < len(peer.news):
            wants = {node: accounts.heard[node] for node in self._behind}
            news = accounts.lives[peer.name], self._told, peer.news[self._told :]
            self._told = len(peer.news)
            self._publish(msgspec.json.encode(Gossip(self._run, *news, wants, not peer.idle)))

    def overhear(self, topic: str, payload: bytes) -> bool:
        """Returns whether the message was of this run. The topic, which the broker checks, names its node."""
        node, accounts = self._agents.get(topic.rpartition("/")[0], ""), self._peer.accounts
        if node not in self._silence:
            return False
        try:
            gossip = _decoder.decode(payload)
        except msgspec.DecodeError as error:
            logger.warning("dropped a message on %s: %s", topic, error)
            return False
        if gossip.run != self._run or gossip.life != accounts.lives[node]:
            return False
        self._peer.hear(node, gossip.life, gossip.first, gossip.news)
        self._silence[node] = 0.0
        self._busy = self._busy | {node} if gossip.busy else self._busy - {node}
        gap = gossip.first > accounts.heard[node]
        new_gap = gap and node not in self._behind
        self._behind = self._behind | {node} if gap else self._behind - {node}
        wanted = gossip.wants.get(self._peer.name)
        if wanted is not None:
            self._told = max(0, min(self._told, wanted))
        self.tell(always=new_gap or (wanted is not None and not gap))
        return True

    async def keep_time(self, missed: Callable[[], None]) -> None:
        while True:
            self.tell(always=True)
            await asyncio.sleep(self._beat)
            for node in self._silence:
                self._silence[node] += self._beat
                if self._silence[node] > self._patience and node not in self._peer.accounts.missed:
                    self._peer.miss(node)
                    missed()
