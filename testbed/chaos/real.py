"""Real runs that are struck, through the engine, by faults that their scenario did not ask for."""

import inspect
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import NamedTuple

from controller import event_file
from controller.strategy import choose_strategy
from node_agent import events
from testbed import stack
from testbed.chaos import saboteur
from testbed.chaos.simulated import problems
from testbed.lab.inventory import chosen_lab
from testbed.real import measure
from testbed.result import Result
from testbed.stack.engine import Container, Engine, connect
from workloads.errors import InputError, PlatformError
from workloads.model import Image, Node, Task
from workloads.scenario import Scenario

POLICIES = ("round-robin", "kubernetes", "cloudfit", "ilr-sa", "first-fit")
NODES, TASKS = 3, 24
HANG_SECONDS = 90
MB = 10**6
_FINGERPRINT = "sh -c 'cat /layer-* | sha256sum'"
_IMAGES = [
    Image.of(f"image-{n}", [(f"base-{n % 3}", 400_000), (f"top-{n}", 600_000 + 20_000 * n)]) for n in range(8)
]


class Trial(NamedTuple):
    seed: int
    fault: str
    policy: str
    seconds: float
    problems: list[str]


@dataclass(frozen=True)
class _Target:
    """What a fault may strike: the containers of the chaos stack, and no others."""

    engine: Engine
    project: str
    rng: Random

    def one(self, service: str) -> Container:
        found = [c for c in self.engine.containers(self.project) if c.service == service]
        return self.rng.choice(sorted(found, key=lambda container: container.id))

    def python(self, node: Container, source: str, *arguments: object) -> str:
        return self.engine.execute(node, ["python", "-c", source, *map(str, arguments)]).strip()

    def kill_agent(self, node: Container, moment: str, delay: float = 0.0) -> None:
        if (answer := self.python(node, inspect.getsource(saboteur), moment, delay)) != "hit":
            raise PlatformError(f"the agent was not killed at the moment of its {moment}: {answer}")

    def kill_and_start(self, service: str) -> None:
        container = self.one(service)
        self.engine.client.api.kill(container.id)
        time.sleep(self.rng.uniform(0, 1))
        self.engine.client.api.start(container.id)

    def partition(self) -> None:
        source = "import sys, time; from registry.dropping import Dropper as D; "
        source += "D().drop(); time.sleep(float(sys.argv[1])); D().clear()"
        self.python(self.one("node"), source, self.rng.uniform(2.2, 3))

    def fill_disk(self) -> None:
        # Again and again, since the agent's evictions free space.
        filling = "for i in $(seq 60); do cat /dev/zero >>/store/filler 2>/dev/null; sleep 0.02; done"
        script = f"test $(stat -f -c %T /store) = tmpfs && {filling}; rm -f /store/filler"
        self.engine.execute(self.one("node"), ["sh", "-c", script])


class _Fault(NamedTuple):
    strike: Callable[[_Target], None]
    noticed: str
    """Words that the verdict must have among its reasons."""


FAULTS = {
    "agent killed in a pull": _Fault(
        lambda at: at.kill_agent(at.one("node"), "pull", at.rng.uniform(0, 0.1)), "was lost"
    ),
    "agent killed in an eviction": _Fault(lambda at: at.kill_agent(at.one("node"), "eviction"), "was lost"),
    "broker killed": _Fault(lambda at: at.kill_and_start("broker"), "broker"),
    "registry killed": _Fault(lambda at: at.kill_and_start("registry"), "shaper was lost"),
    "partition": _Fault(_Target.partition, "held up"),
    "full disk": _Fault(_Target.fill_disk, "was full"),
}


def _scenario(seed: int) -> Scenario:
    """Each task prints a hash of its layers. Caches are so small that nearly each pulls and evicts."""
    rng = Random(f"{seed} tasks")
    nodes = [Node(f"n{n}", 2, 500 * MB, 2_300_000, 2.2 * MB) for n in range(NODES)]
    images = _IMAGES * (TASKS // len(_IMAGES))
    rng.shuffle(images)
    tasks = [
        Task(f"t{n}", image, 0, 0.05, 1.1, 32 * MB, command=_FINGERPRINT) for n, image in enumerate(images)
    ]
    # So that no node has finished before a fault can strike it.
    tasks += [Task(f"last-{n.name}", _IMAGES[0], 3.5, 0, 0.1, 32 * MB, node=n.name) for n in nodes]
    return Scenario(
        "chaos", seed, nodes, {image.name: image for image in _IMAGES}, tasks, horizon=HANG_SECONDS
    )


def _outputs(result: Result) -> set[tuple[str, str]]:
    """What the tasks of each image printed, in every attempt that got that far."""
    images = {task.name: task.image.name for task in result.scenario.tasks if task.command}
    return {
        (images[task], detail.get("output", ""))
        for _, kind, _, task, _, detail in events.read(result.log)
        if kind == events.EXIT and task in images and detail.get("exit_code") == 0
    }


def _check(result: Result, fault: str, whole: set[tuple[str, str]]) -> Iterator[str]:
    yield from problems(result)
    if (stopped := result.outcomes.stop_reason) is not None:
        yield f"the run did not finish: {stopped}"
    for at, status in enumerate(result.outcomes.status):
        if status != "done" and (status, fault) != ("failed", "full disk"):
            yield f'task "{result.scenario.tasks[at].name}" is {status}: {result.outcomes.reasons.get(at)}'
    if fault in ("broker killed", "registry killed") and result.outcomes.lost:
        yield f"{result.outcomes.lost} tasks were run twice, though no node was struck"
    for image, output in _outputs(result) - whole:
        yield f'a task of "{image}" saw other layers than were published: {output!r}'
    if not any(FAULTS[fault].noticed in reason for reason in result.summary["reasons"]):
        yield f"the verdict missed the fault; its reasons are {result.summary['reasons']}"


def _struck(seed: int, fault: str, policy: str, target: _Target) -> Result:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as background:
        out, over = Path(folder, "result"), False

        def strike() -> None:
            log = out / event_file.NAME
            while not (over or (log.exists() and log.stat().st_size)):
                time.sleep(0.01)
            time.sleep(target.rng.uniform(0, 1))
            FAULTS[fault].strike(target)

        striking = background.submit(strike)
        try:
            result = measure(_scenario(seed), choose_strategy(policy), out)
        finally:
            over = True
        striking.result()
        return result


@contextmanager
def _own_stack(project: str) -> Iterator[Engine]:
    """Each node's store is a small disk in memory, so that filling it harms nothing else."""
    if chosen_lab():
        raise InputError("chaos kills a stack's containers, so it needs one of its own; leave out --lab")
    before, os.environ["TESTBED_PROJECT"] = os.environ.get("TESTBED_PROJECT", ""), project
    try:
        stack.ensure(NODES)
        with connect() as engine:
            for node in (c for c in engine.containers(project) if c.service == "node"):
                engine.execute(
                    node, ["timeout", "60", "sh", "-c", "until test -d /store/trash; do sleep 0.1; done"]
                )
                engine.execute(node, ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", "/store"])
                _Target(engine, project, Random()).kill_agent(node, "start")
            yield engine
    finally:
        stack.down(project)
        os.environ["TESTBED_PROJECT"] = before


def trials(seeds: Iterable[int], project: str) -> Iterator[Trial]:
    """Brings up a stack of this name, strikes a run for each seed, and removes the stack."""
    with _own_stack(project) as engine:
        whole = _outputs(measure(_scenario(0), choose_strategy(POLICIES[0]), None))
        if len(whole) != len(_IMAGES):
            raise PlatformError(f"Even without a fault, the tasks of {len(_IMAGES)} images printed {whole}.")
        for seed in seeds:
            fault, policy = list(FAULTS)[seed % len(FAULTS)], POLICIES[seed % len(POLICIES)]
            began = time.monotonic()
            try:
                result = _struck(seed, fault, policy, _Target(engine, project, Random(f"{seed} chaos")))
                found = list(_check(result, fault, whole))
            except PlatformError as error:
                found = [str(error)]
            yield Trial(seed, fault, policy, time.monotonic() - began, found)
