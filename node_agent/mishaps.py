"""Inflicts a node's own part of the timetable on it, for real."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from node_agent.execution import Execution
from node_agent.member import Member
from node_agent.messages import Configure, Healed, Up
from registry.dropping import Dropper
from workloads import faults
from workloads.errors import PlatformError

_MARKER = "dropping"
_UNUSED_PORT = 0


def stop_dropping(directory: Path) -> None:
    """At a run's end, and at the agent's start: it may have been killed while it was cut off."""
    if (directory / _MARKER).exists():
        with suppress(PlatformError):
            Dropper().clear()
        (directory / _MARKER).unlink()


class Mishaps:
    def __init__(
        self, setup: Configure, member: Member, registry: str, directory: Path, send: Callable[[Up], None]
    ) -> None:
        self.cut = False
        self._steps, self._member, self._send = deque(setup.steps), member, send
        url = urlsplit(registry)
        self._registry_port = url.port or (443 if url.scheme == "https" else 80)
        self._registry_down, self._dropper = False, None
        if any(step.kind in (faults.PARTITION, faults.REGISTRY_DOWN) for step in self._steps):
            try:
                self._dropper = Dropper()
                (directory / _MARKER).touch()
                self._dropper.drop(_UNUSED_PORT)
                self._dropper.clear()
            except PlatformError as error:
                raise PlatformError(
                    "cannot drop this node's packets, as the scenario's faults ask. That needs an agent in a "
                    f"container on a bridge network, and the modules sch_ingress and cls_bpf ({error})"
                ) from error

    def begin(self, execution: Execution, since: float) -> None:
        """Takes on the state that the steps up to `since` leave, and from then on follows the clock."""
        self._take(execution, since, past=True)
        execution.spawn(self._follow(execution))

    async def _follow(self, execution: Execution) -> None:
        while self._steps:
            await execution.sleep_until(due := self._steps[0].at)
            self._take(execution, due, past=False)

    def _take(self, execution: Execution, until: float, past: bool) -> None:
        was_cut, was_down, load, healed = self.cut, self._registry_down, None, False
        while self._steps and self._steps[0].at <= until:
            _, kind, _, value = self._steps.popleft()
            if kind == faults.CRASH and not past:
                os.kill(os.getpid(), signal.SIGKILL)
            elif kind == faults.LAPSE and not past:
                # The controller has given its tasks to others, so it cleans up and goes back to the pool.
                asyncio.get_running_loop().call_soon(self._member.leave)
                self._steps.clear()
            elif kind in (faults.PARTITION, faults.HEAL, faults.REJOIN):
                self.cut, healed = kind == faults.PARTITION, healed or kind == faults.HEAL
            elif kind in (faults.REGISTRY_DOWN, faults.REGISTRY_UP):
                self._registry_down = kind == faults.REGISTRY_DOWN
            elif kind == faults.LOAD:
                load = value
        if self._dropper and (self.cut, self._registry_down) != (was_cut, was_down):
            if self.cut or self._registry_down:
                self._dropper.drop(None if self.cut else self._registry_port)
            else:
                self._dropper.clear()
        if was_cut and not self.cut:
            # TCP has backed off, and would stay silent for up to as long again.
            self._member.reconnect()
        if healed:
            self._send(Healed(until))
        if load is not None:
            execution.set_background(load)
