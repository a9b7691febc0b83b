"""A node's part in a real run where it chooses its own tasks."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from node_agent import errands, events
from node_agent.execution import Equipment, Execution
from node_agent.gossip import Gossiper
from node_agent.messages import Configure, Idle, Loss, Up
from node_agent.peer import Peer
from node_agent.runtime import Exit
from workloads.model import Task

if TYPE_CHECKING:
    from node_agent.courier import Courier

CATCH_UP_SECONDS, SECONDS_FOR_THE_LOST = 1.0, 0.1
"""How long a node that joins waits for its peers' news, and for that of peers which may not be back."""
_NOT_STARTED = 125


class PeerExecution(Execution):
    def __init__(
        self,
        equipment: Equipment,
        setup: Configure,
        send: Callable[[Up], None],
        publish: Callable[[bytes], None],
    ) -> None:
        super().__init__(equipment, setup, send)
        assert setup.job is not None
        self._job = job = setup.job
        self._list = {order.name: order for order in job.orders}
        self._peer = Peer(self._machine, job.charter, [self._task(order) for order in job.orders], 0.0)
        self._gossiper = Gossiper(self._peer, job.run, job.agents, self._scale.time, publish)
        self._courier: Courier | None = None
        self._stirred = asyncio.Event()
        self._idle = False

    @property
    def carries_on(self) -> bool:
        return self._begun and (not self._peer.idle or self._gossiper.others_busy)

    async def prepare(self) -> None:
        await super().prepare()
        if self._job.charter.sharing.objects:
            # Only now, since its HTTP server takes memory that most runs do not need.
            from node_agent.courier import Courier

            self._courier = Courier(self._peer, self._job, self._scale, self._directory)
            await self._courier.prepare()

    def begin(self, epoch: float, since: float) -> None:
        super().begin(epoch, since)
        self.spawn(self._gossiper.keep_time(self._stirred.set))
        self.spawn(self._keep_choosing(since))

    async def stop(self) -> None:
        await super().stop()
        if self._courier:
            await asyncio.to_thread(self._courier.close)

    def hear_of(self, loss: Loss) -> None:
        self._peer.forget(loss.node, loss.recorded)
        self._stirred.set()

    def overhear(self, topic: str, payload: bytes) -> None:
        if self._begun and self._gossiper.overhear(topic, payload):
            self._stirred.set()

    def set_background(self, cores: float) -> None:
        super().set_background(cores)
        self._peer.set_background(self._now(), cores)
        self._stirred.set()

    async def _keep_choosing(self, since: float) -> None:
        await self.sleep_until(0)
        began = time.monotonic()
        while since and (waited := time.monotonic() - began) < CATCH_UP_SECONDS:
            if self._gossiper.caught_up(with_missed=waited < SECONDS_FOR_THE_LOST):
                break
            await asyncio.sleep(0.005)
        while True:
            self._stirred.clear()
            self._choose()
            wait = (self._peer.next_time - self._now()) * self._scale.time
            with suppress(TimeoutError):
                async with asyncio.timeout(None if wait == math.inf else wait):
                    await self._stirred.wait()

    def _choose(self) -> None:
        if tasks := self._peer.choose(self._now()):
            for task in tasks:
                self._orders[task] = self._list[task.name]
                self._report(events.DISPATCH, task, task.cpu)
            self._carry_out(self._machine.assign(self._now(), tasks))
        self._gossiper.tell()
        if self._idle != self._peer.idle:
            self._idle = self._peer.idle
            self._send(Idle(self._idle))

    def _report(self, kind: str, task: Task | None, detail: object = None, at: float | None = None) -> None:
        super()._report(kind, task, detail, at)
        if kind == events.END and task:
            self._peer.ended(self._now(), task, str(detail))
            self._stirred.set()

    async def _perform(self, task: Task) -> Exit:
        if self._courier is None:
            return await super()._perform(task)

        def report(kind: str, facts: object) -> None:
            self._report(kind, task, facts)

        reading = errands.reading(self._peer, task, lambda: self._now() < self._job.last_return)
        if reason := await self._courier.run(reading, report):
            return Exit("failed", _NOT_STARTED, time.monotonic(), reason=reason)
        outcome = await super()._perform(task)
        if outcome.status != "done" or not task.writes:
            return outcome
        reason = await self._courier.run(errands.writing(self._peer, task), report)
        return replace(
            outcome, status="failed" if reason else "done", ended=time.monotonic(), reason=reason or ""
        )
