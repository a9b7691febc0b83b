"""One container's life, watched from the event loop."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

from node_agent.runtime.cgroups import Cgroup
from node_agent.runtime.launcher import Launcher
from node_agent.runtime.limits import OUTPUT_BYTES
from node_agent.runtime.programs import Program
from node_agent.runtime.spec import ContainerSpec, Exit, Hold, StartError

NOT_STARTED = 125
_KILLED = 137
_OOM_POLL_SECONDS = 0.1
_START_SECONDS = 120  # after which crun is taken to hang


def not_started(reason: str) -> Exit:
    return Exit("failed", NOT_STARTED, time.monotonic(), reason=f"the container did not start: {reason}")


class Container:
    cgroup: Cgroup
    """Set by `live`."""

    def __init__(self, name: str, spec: ContainerSpec, program: Program) -> None:
        self._loop = asyncio.get_running_loop()
        self.began: asyncio.Future[float | None] = self._loop.create_future()
        """When the first process began, or None if it never did."""
        self.exit: asyncio.Future[Exit] = self._loop.create_future()
        self.on_request: Callable[[str, int, float], None] = lambda event, number, moment: None
        self._name, self._spec, self._program = name, spec, program
        self._control: asyncio.StreamWriter | None = None
        self._output = b""
        self._killed = False
        self._earliest = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

    async def live(self, node: Cgroup, launcher: Launcher, starters: Executor, cleaners: Executor) -> None:
        """Run to the end and clean up. Stop it with `kill`; never cancel it."""
        self.cgroup = node.child(self._name)
        try:
            await self._run(launcher, starters)
        except (OSError, StartError, ValueError) as error:
            self.finish(not_started(str(error)))
        finally:
            self.finish(not_started("the agent failed"))
            await self._loop.run_in_executor(cleaners, launcher.clean, self._name, self.cgroup)

    def kill(self) -> None:
        """Before the first process has joined the cgroup, this takes effect when it does."""
        self._killed = True
        if self.began.done() and not self.exit.done():
            self.cgroup.kill()

    def send(self, line: str) -> None:
        if self._control and not self._control.is_closing():
            self._control.write(f"{line}\n".encode())

    async def _run(self, launcher: Launcher, starters: Executor) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            readable, writable = os.pipe()
            with open(readable, "rb", buffering=0) as output:
                with open(writable, "wb", buffering=0), theirs:
                    arguments = (
                        self._name,
                        self._spec,
                        self._program,
                        self.cgroup,
                        writable,
                        theirs.fileno(),
                    )
                    pid = await self._loop.run_in_executor(starters, launcher.launch, *arguments)
                os.set_blocking(readable, False)
                self._loop.add_reader(output, self._read_output, readable)
                try:
                    await self._watch(pid, ours, readable)
                finally:
                    self._loop.remove_reader(readable)

    async def _watch(self, pid: int, control: socket.socket, output: int) -> None:
        reader, self._control = await asyncio.open_unix_connection(sock=control)
        self._timer = self._loop.call_later(_START_SECONDS, os.killpg, pid, signal.SIGKILL)
        listening = asyncio.create_task(self._listen(reader))
        try:
            code = await _exit_code(pid)
            ended = time.monotonic()
            await listening
        finally:
            self._control.transport.abort()
        if not self.exit.done():
            while self._read_output(output):
                pass
            self.finish(self._outcome(code, ended))
        await asyncio.sleep(0)  # the transport lets go of the socket on the loop's next turn

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            async for line in reader:
                event, number, *clock = line.decode(errors="replace").split()
                moment = _monotonic(clock, self._earliest)
                if number != "0":
                    self.on_request(event, int(number), moment)
                elif event == "started":
                    self._begin(moment)
                else:
                    # That was the process's last act. Taking its namespaces apart is not the task's time.
                    self.finish(self._outcome(0, moment))

    def _begin(self, moment: float) -> None:
        self.began.set_result(moment)
        self._earliest = moment
        if self._timer:
            self._timer.cancel()
        if self._killed:
            self.kill()
        elif isinstance(self._program, Hold):
            self._timer = self._loop.call_later(
                moment + self._program.seconds - time.monotonic(), self._release
            )
        elif not self.cgroup.unified:
            self._timer = self._loop.call_later(_OOM_POLL_SECONDS, self._poll_oom)

    def _release(self) -> None:
        """End a hold. Under a tiny quota the process could wait a whole period just to leave."""
        self.cgroup.lift_cpu()
        self.send("")

    def _poll_oom(self) -> None:
        """v1's out-of-memory killer takes one process. End the others, as v2's does."""
        if self.cgroup.oom_kills():
            self.kill()
        else:
            self._timer = self._loop.call_later(_OOM_POLL_SECONDS, self._poll_oom)

    def _read_output(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(descriptor)
        self._output = (self._output + data)[-OUTPUT_BYTES:]
        return bool(data)

    def _outcome(self, code: int, ended: float) -> Exit:
        output = self._output.decode(errors="replace")
        result = Exit("done", code, ended, self.cgroup.cpu_seconds(), self.cgroup.memory_peak(), output)
        # The exit code cannot tell: 137 is any SIGKILL, and a shell whose child was killed may exit 0.
        if self.cgroup.oom_kills():
            return replace(result, status="oom", code=code or _KILLED, reason="it ran out of memory")
        if not self.began.done():
            return not_started(output.strip() or f"crun exited with code {code}")
        if code:
            reason = "it was stopped" if self._killed else f"it exited with code {code}"
            return replace(result, status="failed", reason=reason)
        return result

    def finish(self, result: Exit) -> None:
        if self._timer:
            self._timer.cancel()
        if not self.began.done():
            self.began.set_result(None)
        if not self.exit.done():
            self.exit.set_result(result)


def _monotonic(clock: list[str], earliest: float) -> float:
    """Move a wall-clock stamp of a moment ago to the monotonic clock, so a busy loop does not skew it."""
    # Of a few readings of both clocks, trust the one least interrupted.
    readings = [(time.monotonic(), time.time(), time.monotonic()) for _ in range(3)]
    _, wall, now = min(readings, key=lambda reading: reading[2] - reading[0])
    with suppress(ValueError, IndexError):
        moment = now - (wall - float(clock[0]))
        if earliest <= moment <= now:  # otherwise the wall clock was set meanwhile
            return moment
    return now


async def _exit_code(pid: int) -> int:
    """Wait for a child. asyncio's own way takes a thread for each, before Python 3.12."""
    loop = asyncio.get_running_loop()
    exited = asyncio.Event()
    descriptor = os.pidfd_open(pid)
    loop.add_reader(descriptor, exited.set)
    try:
        await exited.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else 128 - code
