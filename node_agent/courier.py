"""Carries out a node's errands for real, over links that it shapes at its own end."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_agent import errands
from node_agent.events import READ
from node_agent.execution import OBJECTS
from node_agent.messages import Submit
from node_agent.object_store import FAILURES, ObjectStore
from node_agent.peer import Peer
from registry.shaping import Shaper
from workloads.errors import PlatformError
from workloads.scenario import Scale
from workloads.sharing import content_key

_LEAST_PATIENCE_SECONDS = 2.0
_BUFFERED_BYTES = 4_000_000
"""What the kernel may still have to send when a writer thinks that it has finished."""
_GROUP, _TRANSFERS = "peers", 64


class Courier:
    def __init__(self, peer: Peer, job: Submit, scale: Scale, directory: Path) -> None:
        self._peer, self._job, self._scale = peer, job, scale
        objects, loop = peer.charter.sharing.objects, asyncio.get_running_loop()
        names = {content_key(name): name for name in objects}
        self._store = ObjectStore(
            directory / OBJECTS,
            {key: scale.bytes(objects[name].size) for key, name in names.items()},
            job.secret,
            lambda key: loop.call_soon_threadsafe(peer.objects.setdefault, names[key]),
        )
        self._workers = ThreadPoolExecutor(_TRANSFERS, "courier")
        self._shaper: Shaper | None = None
        self._patience = max(_LEAST_PATIENCE_SECONDS, peer.charter.lost_after * scale.time)
        slowest = min((link.bandwidth for link in job.links.values() if link.bandwidth), default=float("inf"))
        buffered = min(max(self._store.sizes.values()), _BUFFERED_BYTES)
        # A sender's link may be shared by a transfer to each other node.
        self._silence = self._patience + len(peer.charter.nodes) * buffered / slowest

    async def prepare(self) -> None:
        job = self._job
        try:
            self._shaper = Shaper()
        except PlatformError as error:
            raise PlatformError(
                "cannot shape the links between nodes, which data objects cross. That needs agents in "
                "containers on one bridge network, as on one machine; remove the objects, or run there"
            ) from error
        self._shaper.configure(_GROUP, {job.addresses[n]: link for n, link in job.links.items()}, job.uplink)
        self._store.serve(job.addresses[self._peer.name], self._silence)
        for name in list(self._peer.objects):
            await asyncio.wrap_future(self._workers.submit(self._store.write, content_key(name)))

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)
        self._store.close()
        if self._shaper:
            self._shaper.remove(_GROUP)

    async def run(self, errand: errands.Errand, report: Callable[[str, object], None]) -> str | None:
        """Returns why the errand failed, if it did."""
        try:
            move = next(errand)
            while True:
                move = errand.send(await self._make(move, report))
        except StopIteration as ending:
            return str(ending.value) if ending.value else None

    async def _make(self, move: errands.Move, report: Callable[[str, object], None]) -> bool:
        if move.kind == errands.PAUSE:
            await asyncio.sleep(errands.RETRY_SECONDS * self._scale.time)
            return False
        began = time.monotonic()
        try:
            await asyncio.wrap_future(self._workers.submit(self._transfer, move))
        except FAILURES:
            return False
        if move.kind != READ and move.peer == self._peer.name:
            self._peer.objects[move.name] = None
        report(move.kind, move.facts(self._peer, (time.monotonic() - began) / self._scale.time))
        return True

    def _transfer(self, move: errands.Move) -> None:
        key = content_key(move.name)
        if move.peer != self._peer.name:
            method, address = "GET" if move.kind == READ else "PUT", self._job.addresses[move.peer]
            self._store.exchange(method, key, address, self._patience, self._silence)
        elif move.kind == READ:
            self._store.read(key)
        else:
            self._store.write(key)
