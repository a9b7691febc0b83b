"""The shaper beside a sender of bulk bytes, commanded over MQTT. Each run has its own group of links."""

import asyncio
import logging
import socket
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

from node_agent.member import Member, Session
from node_agent.messages import Claim, Claimed, Count, Counted, Done, Down, Lanes, Shape, Status, Up
from node_agent.mqtt import Broker
from registry.shaping import Shaper


class Shaping(Session):
    def __init__(self, shaper: Shaper, send: Callable[[Up], None]) -> None:
        self._shaper, self._send, self._group = shaper, send, uuid.uuid4().hex
        # One thread, so that the removal cannot overtake a command that was cancelled while it ran.
        self._worker = ThreadPoolExecutor(1)

    async def handle(self, message: Down | Up) -> None:
        self._send(await asyncio.wrap_future(self._worker.submit(self._answer, message)))

    async def close(self) -> None:
        await asyncio.wrap_future(self._worker.submit(self._shaper.remove, self._group))
        self._worker.shutdown(wait=False)

    def _answer(self, message: Down | Up) -> Up:
        match message:
            case Claim():
                return Claimed(peers=sorted(_peers()))
            case Shape(links, uplink):
                self._shaper.configure(self._group, links, uplink)
            case Lanes(opened, closed):
                for address, port in closed:
                    self._shaper.close_lane(self._group, address, port)
                for address, port, rate in opened:
                    self._shaper.open_lane(self._group, address, port, rate)
            case Count():
                return Counted(self._shaper.counters(self._group))
            case _:
                raise ValueError(f"did not expect {type(message).__name__}")
        return Done()


def _peers() -> set[str]:
    """A server that listens on IPv6 too sees an IPv4 client at a mapped address."""
    return {found.raddr[0].removeprefix("::ffff:") for found in psutil.net_connections("tcp") if found.raddr}


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    shaper = Shaper()
    shaper.clear()
    broker, name = Broker.from_environment(), socket.gethostname()
    asyncio.run(Member(broker, "sender", name, lambda send: Shaping(shaper, send), Status, False).run())


if __name__ == "__main__":
    main()
