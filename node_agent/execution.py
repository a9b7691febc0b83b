"""A node's part in a real run: carries out its machine's actions, and reports each as an event."""

import asyncio
import shlex
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from node_agent import events
from node_agent.context import Sampler
from node_agent.machine import ASK, Action, NodeMachine
from node_agent.messages import Ask, Configure, Failed, Happened, Order, Up
from node_agent.runtime import LEAST_MEMORY, Burn, Command, ContainerSpec, Exit, Hold, Runtime
from node_agent.runtime import Service as ServiceContainer
from node_agent.store import LayerStore, PullError
from registry.synthesis import SYNTHETIC_REPOSITORY
from workloads.faults import outages
from workloads.model import Image, Service, Task

SAMPLE_SECONDS = 0.5
LEAST_NODE_MEMORY = 32 * LEAST_MEMORY
COMMAND_ESTIMATES, LEAST_COMMAND_SECONDS = 100, 600
"""Unless the scenario sets a limit, a command is killed after this many estimates and real seconds."""
OBJECTS = "objects"
"""The folder of a run's data objects."""
_KILLED, _FOR_EVER = 137, 1e9
_TRANSFERS = 64  # the pull, and inputs on radio channels of their own


T = TypeVar("T")


@dataclass(frozen=True)
class Equipment:
    """What an agent keeps from run to run."""

    store: LayerStore
    runtime: Runtime
    directory: Path


class Execution:
    def __init__(self, equipment: Equipment, setup: Configure, send: Callable[[Up], None]) -> None:
        self._store, self._runtime, self._directory = equipment.store, equipment.runtime, equipment.directory
        self._setup, self._scale, self._send = setup, setup.scale, send
        # Images and services are told apart by identity, which a message does not keep.
        self._images = {image.name: image for image in setup.images}
        self._services = {s.name: replace(s, image=self._images[s.image.name]) for s in setup.node.services}
        warm = tuple(self._images[image.name] for image in setup.node.warm)
        node = replace(setup.node, warm=warm, services=tuple(self._services.values()))
        self._machine = NodeMachine(node, setup.behaviour, setup.seed, setup.starting_layers)
        self._containers: dict[Service, ServiceContainer] = {}
        self._orders: dict[Task, Order] = {}
        self._jobs: set[asyncio.Task[None]] = set()
        self._transfers = ThreadPoolExecutor(_TRANSFERS, "transfer")
        self._epoch = time.monotonic()
        self._begun = False
        self._outages = outages(setup.steps, node.name)
        self._background: asyncio.Task[None] | None = None

    @property
    def carries_on(self) -> bool:
        """Whether it has work that needs no controller."""
        return False

    async def prepare(self) -> None:
        """Sets the node's quota, warms its cache and starts its services."""
        node, wanted = self._machine.node, self._setup.starting_layers
        self._runtime.limit(node.cpu * self._scale.cpu, max(self._memory(node.memory), LEAST_NODE_MEMORY))
        for image in self._images.values():
            if layers := {layer: size for layer, size in image.layers.items() if layer in wanted}:
                await self._download(image, layers)
        for service in node.services:
            spec = self._spec(service.image, *service.demand(0), Hold(0))
            container = self._containers[service] = await self._runtime.serve(spec)
            if container.exit:
                raise RuntimeError(f'service "{service.name}" did not start: {container.exit.reason}')

    def begin(self, epoch: float, since: float) -> None:
        self._epoch, self._begun = epoch, True
        self.spawn(self._sample())
        if period := self._machine.rule.period:
            self.spawn(self._collect(period))

    def assign(self, orders: list[Order]) -> None:
        tasks = {self._task(order): order for order in orders}
        self._orders |= tasks
        self._carry_out(self._machine.assign(self._now(), list(tasks)))

    def answered(self, victims: list[str]) -> None:
        self._carry_out(self._machine.answered(self._now(), victims))

    def set_background(self, cores: float) -> None:
        """From now on, processes that ask for this many cores burn beside the tasks."""
        if self._background:
            self._background.cancel()
        self._background = self.spawn(self._burn(cores)) if cores else None

    async def sleep_until(self, moment: float) -> None:
        await asyncio.sleep((moment - self._now()) * self._scale.time)

    async def stop(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        self._transfers.shutdown(wait=False, cancel_futures=True)

    def _now(self) -> float:
        return (time.monotonic() - self._epoch) / self._scale.time

    def _task(self, order: Order) -> Task:
        return Task(
            order.name,
            self._images[order.image],
            order.arrival,
            order.duration,
            order.cpu,
            order.memory,
            node=order.node,
            job=order.job,
            after=order.after,
            reads=order.reads,
            writes=order.writes,
            input=order.input,
            work=order.work,
            command=order.command,
            resources=order.resources,
            service=self._services[order.service] if order.service else None,
            attempt=order.attempt,
            input_rate=order.input_rate,
        )

    def _report(self, kind: str, task: Task | None, detail: object = None, at: float | None = None) -> None:
        name, attempt = (task.name, task.attempt) if task else (None, 0)
        self._send(Happened(at or time.monotonic(), kind, name, attempt, detail))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._finished)
        return job

    def _finished(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        if not job.cancelled() and job.exception():
            job.print_stack()
            self._send(Failed(f"the agent broke: {job.exception()!r}"))

    def _carry_out(self, actions: list[Action]) -> None:
        for kind, task, detail in actions:
            if kind == events.ADMIT:
                self._report(kind, task)
            elif kind == events.EVICT:
                self._report(kind, None, list(detail))
                self._store.evict(detail)
            elif kind == events.PULL:
                self._report(kind, task, list(detail))
                self.spawn(self._pull(task, detail))
            elif kind == events.FETCH:
                self._report(kind, task)
                self.spawn(self._fetch(task))
            elif kind == events.START:
                self.spawn(self._run(task))
            elif kind == ASK:
                self._send(Ask(*detail))

    async def _download(self, image: Image, layers: Mapping[str, int]) -> None:
        source = self._setup.sources[image.name]
        blobs = [(layer, source.blobs[layer]) for layer in layers]
        await self._transfer(lambda: self._store.fetch(source.repository, blobs))

    async def _transfer(self, receive: Callable[[], T]) -> T:
        """One that meets an outage of the timetable is tried until that is over."""
        while True:
            began = self._now()
            try:
                return await asyncio.wrap_future(self._transfers.submit(receive))
            except PullError:
                ends = [end for start, end in self._outages if start <= self._now() and end > began]
                if not (ends and self._begun):
                    raise
            await self.sleep_until(max(ends))

    async def _pull(self, task: Task, layers: Mapping[str, int]) -> None:
        try:
            await self._download(task.image, layers)
        except PullError as error:
            self._fail(task, events.PULLED, error)
            self._carry_out(self._machine.pulled(self._now(), ok=False))
        else:
            self._report(events.PULLED, task, sum(layers.values()))
            self._carry_out(self._machine.pulled(self._now()))

    async def _fetch(self, task: Task) -> None:
        order = self._orders[task]
        blob = order.input_blob
        assert blob is not None
        try:
            path = await self._transfer(
                lambda: self._store.receive(SYNTHETIC_REPOSITORY, blob, order.input_port)
            )
        except PullError as error:
            self._fail(task, events.FETCHED, error)
            self._carry_out(self._machine.fetched(self._now(), task, ok=False))
        else:
            self._report(events.FETCHED, task, task.input)
            self._carry_out(self._machine.fetched(self._now(), task))
            await asyncio.to_thread(path.unlink)

    def _fail(self, task: Task, transfer: str, error: PullError) -> None:
        self._report(transfer, task)
        self._report(events.EXIT, task, {"reason": str(error)})
        self._report(events.END, task, "failed")
        del self._orders[task]

    async def _burn(self, cores: float) -> None:
        spec = ContainerSpec([], cores * self._scale.cpu, 0, Burn(_FOR_EVER))
        outcome = await self._runtime.run(spec, lambda _: None)
        raise RuntimeError(f"the background load ended: {outcome.reason}")

    async def _perform(self, task: Task) -> Exit:
        def started(moment: float) -> None:
            self._report(events.START, task, at=moment)

        if task.service:
            self._resize(task.service)
            return await self._containers[task.service].request(task.duration * self._scale.time, started)
        spec, pace = self._spec(task.image, task.cpu, task.memory, self._program(task)), self._scale.time
        limit = self._setup.command_limit or max(
            COMMAND_ESTIMATES * task.duration, LEAST_COMMAND_SECONDS / pace
        )
        try:
            async with asyncio.timeout(limit * pace if task.command else None):
                return await self._runtime.run(spec, started)
        except TimeoutError:
            reason = f"it was killed after {limit:g} s; to let it run for longer, set command_limit"
            return Exit("failed", _KILLED, time.monotonic(), reason=reason)

    async def _run(self, task: Task) -> None:
        outcome = await self._perform(task)
        self._report(events.EXIT, task, _facts(outcome), outcome.ended)
        self._report(events.END, task, outcome.status, outcome.ended)
        del self._orders[task]
        self._carry_out(self._machine.ended(self._now(), task))
        if task.service:
            self._resize(task.service)

    def _resize(self, service: Service) -> None:
        cpu, memory = self._machine.ledger.held_by(service)
        self._containers[service].resize(cpu * self._scale.cpu, self._memory(memory))

    def _program(self, task: Task) -> Hold | Burn | Command:
        if task.command:
            # As under `docker run`, a command follows the image's entrypoint, in place of its CMD.
            config = self._setup.sources[task.image.name].config
            return Command(
                [*config.entrypoint, *(config.cmd if task.command == "CMD" else shlex.split(task.command))]
            )
        if task.work:
            return Burn(task.work * self._scale.cpu * self._scale.time)
        return Hold(task.duration * self._scale.time)

    def _memory(self, memory: int) -> int:
        return memory and max(round(memory * self._scale.memory), LEAST_MEMORY)

    def _spec(self, image: Image, cpu: float, memory: int, program: Hold | Burn | Command) -> ContainerSpec:
        config = self._setup.sources[image.name].config
        layers = [self._store.path(layer) for layer in image.stack]
        quota = cpu * self._scale.cpu, self._memory(memory)
        return ContainerSpec(
            layers, *quota, program, config.env, config.user, config.workdir, self._setup.network
        )

    async def _collect(self, period: float) -> None:
        while True:
            await asyncio.sleep((period - self._now() % period) * self._scale.time)
            self._carry_out(self._machine.collect(self._now()))

    async def _sample(self) -> None:
        """The tasks' use is in the scenario's units. Disk use, and the host's figures, are real."""
        sampler, scale = Sampler(self._directory), self._scale
        then, spent = time.monotonic(), self._runtime.usage()[0]
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            now, (total, memory) = time.monotonic(), self._runtime.usage()
            own = {
                "cpu_used": round((total - spent) / (now - then) / scale.cpu, 4),
                "memory_used": round(memory / scale.memory),
                "disk_used": self._store.disk_bytes(),
            }
            self._report(events.CONTEXT, None, own | sampler.sample())
            then, spent = now, total


def _facts(outcome: Exit) -> dict[str, object]:
    """Real seconds and bytes."""
    facts = {
        "exit_code": outcome.code,
        "cpu_seconds": outcome.cpu_seconds,
        "memory_peak": outcome.memory_peak,
    }
    return facts | {name: text for name in ("output", "reason") if (text := getattr(outcome, name))}
