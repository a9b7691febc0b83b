"""A long-lived container that serves many requests at once, a process for each."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import replace

from node_agent.runtime.container import Container
from node_agent.runtime.limits import MOST_PROCESSES, task_period
from node_agent.runtime.programs import timeout
from node_agent.runtime.spec import Exit


class Service:
    """If the container fails to start, runs out of memory or is stopped, its requests end as it did."""

    def __init__(self, container: Container, life: asyncio.Task[None]) -> None:
        self._container, self._life = container, life
        self._numbers = itertools.count(1)
        self._awaited: dict[tuple[str, int], asyncio.Future[float | None]] = {}
        # A process that has answered counts against the limit until the shell reaps it: leave room.
        self._slots = asyncio.Semaphore(MOST_PROCESSES // 2)
        container.on_request = self._record
        container.exit.add_done_callback(self._abandon)

    @property
    def exit(self) -> Exit | None:
        """How the container ended, or None while it serves."""
        return self._container.exit.result() if self._container.exit.done() else None

    async def request(self, seconds: float, started: Callable[[float], None]) -> Exit:
        """Have the service spend `seconds` on a request. CPU time and memory are not split by request."""
        async with self._slots:
            if self.exit is None and (ended := await self._exchange(seconds, started)) is not None:
                return Exit("done", 0, ended)
        return replace(self._container.exit.result(), ended=time.monotonic(), cpu_seconds=0.0)

    def resize(self, cpu: float, memory: int) -> None:
        """Change the quotas while it serves."""
        if self.exit is None:
            self._container.cgroup.limit_cpu(cpu, task_period(cpu))
            self._container.cgroup.limit_memory(memory)

    async def stop(self) -> None:
        self._container.kill()
        await asyncio.shield(self._life)

    async def _exchange(self, seconds: float, started: Callable[[float], None]) -> float | None:
        number = next(self._numbers)
        loop = asyncio.get_running_loop()
        began, ended = (
            self._awaited.setdefault((event, number), loop.create_future()) for event in ("started", "ended")
        )
        self._container.send(f"{number} {timeout(seconds)}")
        if (moment := await began) is not None:
            started(moment)
        return await ended

    def _record(self, event: str, number: int, moment: float | None) -> None:
        future = self._awaited.pop((event, number), None)
        if future and not future.cancelled():
            future.set_result(moment)

    def _abandon(self, _: object) -> None:
        for event, number in list(self._awaited):
            self._record(event, number, None)
