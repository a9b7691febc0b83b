"""The shaper beside a sender of bulk bytes, commanded over MQTT. Each run has its own group of links."""

import asyncio
import logging
import socket
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

from node_agent.member import Member, Session
from node_agent.messages import (
    Begin,
    Claim,
    Claimed,
    Count,
    Counted,
    Done,
    Down,
    Failed,
    Lanes,
    Lift,
    Shape,
    Status,
    Up,
)
from node_agent.mqtt import Broker
from registry.shaping import Link, Shaper
from workloads.errors import PlatformError


class Shaping(Session):
    def __init__(self, shaper: Shaper, send: Callable[[Up], None]) -> None:
        self._shaper, self._send, self._group = shaper, send, uuid.uuid4().hex
        # One thread, so that the removal cannot overtake a command that was cancelled while it ran.
        self._worker = ThreadPoolExecutor(1)
        self._links: dict[str, Link] = {}
        self._changes: list[tuple[float, str, Link]] = []
        self._lifted: set[str] = set()
        self._following: asyncio.Task[None] | None = None

    async def handle(self, message: Down | Up) -> None:
        match message:
            case Begin(epoch):
                self._following = asyncio.create_task(self._follow(epoch))
            case Lift(address, lifted):
                self._lifted = self._lifted | {address} if lifted else self._lifted - {address}
                await self._renew(address)
            case _:
                if isinstance(message, Shape):
                    self._stop_following()
                    self._links, self._changes, self._lifted = dict(message.links), message.changes, set()
                self._send(await asyncio.wrap_future(self._worker.submit(self._answer, message)))

    async def _follow(self, epoch: float) -> None:
        """Changes that are overdue come down to the last of each link."""
        changes = self._changes[::-1]
        try:
            while changes:
                await asyncio.sleep(epoch + changes[-1][0] - time.monotonic())
                due = {}
                while changes and epoch + changes[-1][0] <= time.monotonic():
                    _, address, link = changes.pop()
                    due[address] = link
                self._links |= due
                for address in due:
                    await self._renew(address)
        except PlatformError as error:
            self._send(Failed(str(error)))

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()

    async def _renew(self, address: str) -> None:
        link = Link(None) if address in self._lifted else self._links[address]
        await asyncio.wrap_future(self._worker.submit(self._shaper.change, self._group, address, link))

    async def close(self) -> None:
        self._stop_following()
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
