"""A node's containers, inside the node's own quota."""

import asyncio
import hashlib
import itertools
import os
import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_agent.runtime import kernel
from node_agent.runtime.cgroups import Cgroup
from node_agent.runtime.container import Container, not_started
from node_agent.runtime.hierarchy import claim_hierarchy
from node_agent.runtime.launcher import Launcher
from node_agent.runtime.limits import node_period
from node_agent.runtime.programs import Program, Serve
from node_agent.runtime.service import Service
from node_agent.runtime.spec import ContainerSpec, Exit, StartError

_RIGHTS = (
    "Run the agent as root in a cgroup of its own: a systemd service with Delegate=yes, or a container "
    "with SYS_ADMIN and NET_ADMIN, a private cgroup namespace, and AppArmor and seccomp unconfined"
)


class Runtime:
    """`directory` is this runtime's alone, and not on overlayfs. Call `prepare` before anything else."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.resolve()
        self._node: Cgroup | None = None
        self._launcher: Launcher | None = None
        self._problems = {"": "the runtime has not been prepared"}
        self._quota = (0.0, 0)
        self._node_exists = False
        self._earlier_cpu_seconds = 0.0
        self._numbers = itertools.count(1)
        self._lives: dict[Container, asyncio.Task[None]] = {}
        # Threads of its own, so that a start never queues behind a pull or a clean-up.
        self._starters = ThreadPoolExecutor(2, "start")
        self._cleaners = ThreadPoolExecutor(2, "clean")

    def prepare(self) -> None:
        """Take over this process's cgroup, and remove what a killed runtime on this directory left."""
        # A container takes three descriptors, and a service's soft limit is 1,024.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        name = f"testbed-{hashlib.sha256(os.fsencode(self._directory)).hexdigest()[:12]}"
        try:
            kernel.require_capabilities()
            hierarchy = claim_hierarchy()
            node = Cgroup(hierarchy, name)
            node.remove_with_children()
            self._launcher = Launcher(self._directory)
            self._starters.submit(self._launcher.try_mounting).result()
        except StartError as error:
            self._problems = {"": str(error)}
        except OSError as error:
            self._problems = {"": f"containers cannot be set up ({error}). {_RIGHTS}"}
        else:
            self._problems = hierarchy.missing()
            # Tasks without a memory limit can do without that controller. Nothing runs without the others.
            self._node = node if set(self._problems) <= {"memory"} else None

    def problems(self) -> list[str]:
        """What this host cannot enforce, each with its remedy."""
        return list(self._problems.values())

    def limit(self, cpu: float, memory: int) -> None:
        """Set the quota that all tasks share (0 for none), while none runs. It outlasts `reset`."""
        self._quota = (cpu, memory)
        if self._node and self._node_exists:
            self._limit_node(self._node)

    def usage(self) -> tuple[float, int]:
        """CPU seconds of all tasks since `prepare`, and the bytes of memory charged to them now."""
        if not (self._node and self._node_exists):
            return self._earlier_cpu_seconds, 0
        return self._earlier_cpu_seconds + self._node.cpu_seconds(), self._node.memory()

    async def run(self, spec: ContainerSpec, started: Callable[[float], None]) -> Exit:
        """Run a task, telling `started` when its process began, if it did. Cancel this to kill it."""
        container = self._start(spec, spec.program)
        life = self._lives[container]
        try:
            if (moment := await asyncio.shield(container.began)) is not None:
                started(moment)
            return await asyncio.shield(container.exit)
        except BaseException:
            container.kill()
            await asyncio.shield(life)
            raise

    async def serve(self, spec: ContainerSpec) -> Service:
        """Start a service on the spec's layers and quotas; its program is not used."""
        container = self._start(spec, Serve())
        service = Service(container, self._lives[container])
        try:
            await asyncio.shield(container.began)
        except asyncio.CancelledError:
            await service.stop()
            raise
        return service

    async def reset(self) -> None:
        """Kill every container, and leave no process, mount or cgroup."""
        while self._lives:
            for container in self._lives:
                container.kill()
            await asyncio.wait(self._lives.values())
        if self._node and self._node_exists:
            self._earlier_cpu_seconds, _ = self.usage()
            self._node_exists = False
            self._node.remove_with_children()

    def _start(self, spec: ContainerSpec, program: Program) -> Container:
        container = Container(str(next(self._numbers)), spec, program)
        life = asyncio.create_task(self._live(container, spec))
        self._lives[container] = life
        life.add_done_callback(lambda _: self._lives.pop(container))
        return container

    async def _live(self, container: Container, spec: ContainerSpec) -> None:
        if not (self._node and self._launcher) or (spec.memory and self._problems):
            container.finish(not_started("; ".join(self.problems())))
            return
        try:
            self._create_node(self._node)
        except OSError as error:
            container.finish(not_started(f"{error}. {_RIGHTS}"))
            return
        await container.live(self._node, self._launcher, self._starters, self._cleaners)

    def _create_node(self, node: Cgroup) -> None:
        if not self._node_exists:
            node.remove_with_children()
            node.create()
            node.allow_children()
            self._limit_node(node)
            self._node_exists = True

    def _limit_node(self, node: Cgroup) -> None:
        cpu, memory = self._quota
        node.limit_cpu(cpu, node_period(cpu))
        node.limit_memory(memory)
