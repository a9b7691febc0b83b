"""Runs a policy under watch, in a process of its own with a staged clock and global generators."""

import hashlib
import json
import pickle
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from controller.cluster import Cluster
from controller.policy import Decision
from controller.strategy import Strategy, choose_strategy
from testbed.simulation import as_stored
from testbed.simulator import Simulation
from workloads.errors import InputError
from workloads.scenario import Scenario

WATCHED_STEPS = 2_000
"""Comparing the whole view costs as much as the backlog, so only a run's first steps are watched."""
IDLE_DECISIONS = 20_000
"""A policy that wakes this often on an idle cluster, with no arrival to come, never will place its tasks."""


class Finding(NamedTuple):
    check: str
    """`choices`, `placement`, `view` or `determinism`."""
    scenario: str
    message: str


class _FaultError(InputError):
    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check


class StagedClock:
    """Stands in for the `time` module's clocks. Each reading is one tick later."""

    def __init__(self) -> None:
        self.now = self.tick = 0.0
        for name in ("time", "monotonic", "perf_counter", "process_time"):
            setattr(time, name, self.read)
            setattr(time, f"{name}_ns", lambda: round(self.read() * 1e9))

    def read(self) -> float:
        self.now += self.tick
        return self.now


def _view(cluster: Cluster) -> object:
    return cluster.now, [
        (
            (node.up, node.free_cpu, node.free_memory, node.tasks, node.pull),
            (dict(node.free_resources), dict(node.running), dict(node.layers), dict(node.images)),
        )
        for node in cluster.nodes
    ]


def _contents(scenario: Scenario) -> int:
    records: tuple[Any, ...] = (*scenario.nodes, *scenario.images.values(), *scenario.tasks)
    return hash(tuple(repr([getattr(each, field.name) for field in fields(each)]) for each in records))


def _watch(simulation: Simulation, changes: list[float]) -> None:
    """Appends the time whenever the view differs after the policy's own code has run."""
    policy, cluster = simulation.dispatcher.policy, simulation.dispatcher.cluster
    setup, decide, budget = policy.setup, policy.decide, iter(range(WATCHED_STEPS))

    def watched(step: Callable[[], Any]) -> Any:
        before = _view(cluster) if next(budget, None) is not None else None
        answer = step()
        if before is not None and _view(cluster) != before:
            changes.append(cluster.now)
        return answer

    def watched_decide(*arguments: Any) -> Iterator[Decision]:
        decisions = iter(watched(lambda: decide(*arguments)) or ())
        while (decision := watched(lambda: next(decisions, StopIteration))) is not StopIteration:
            yield decision

    vars(policy).update(setup=lambda cluster: watched(lambda: setup(cluster)), decide=watched_decide)


def _play(scenario: Scenario, strategy: Strategy, watch: bool) -> str:
    """Returns a hash of the events."""
    simulation, changes = Simulation(as_stored(scenario, strategy), strategy), list[float]()
    dispatcher, idle = simulation.dispatcher, 0
    contents, last_arrival = _contents(simulation.scenario), max(task.arrival for task in scenario.tasks)
    if watch:
        _watch(simulation, changes)
    try:
        for request in simulation.requests():
            simulation.send(dispatcher.decide(request))
            cluster = dispatcher.cluster
            idle = 0 if cluster.now < last_arrival or any(n.backlog for n in cluster.nodes) else idle + 1
            if idle > IDLE_DECISIONS:
                raise _FaultError("placement", "it keeps waking up, and never places the tasks that it holds")
    finally:
        # A changed view comes first, since it may be the cause of whatever else went wrong.
        if changes:
            raise _FaultError("view", f"it changed the cluster view at {changes[0]:g} s; keep your own copy")
        if _contents(simulation.scenario) != contents:
            raise _FaultError("view", "it changed a task, an image or a node; copy it first")
    if "never placed" in (why := simulation.log[-1] or ""):
        raise _FaultError("placement", f"{why}; a ready task is offered once, so keep those that wait")
    return hashlib.sha256(repr(simulation.log).encode()).hexdigest()


def _try(scenario: Scenario, strategy: Strategy, clock: StagedClock, thorough: bool) -> str:
    def play(global_seed: int = 1, now: float = 1e9, tick: float = 1e-4, watch: bool = False) -> str:
        random.seed(global_seed)
        np.random.seed(global_seed)
        clock.now, clock.tick = now, tick
        return _play(scenario, strategy, watch)

    first = play(watch=thorough)
    variations: list[tuple[dict[str, Any], str]] = [
        (
            {},
            "between two equal runs; look for state in a class or a module, an unseeded generator, or a set",
        ),
        ({"global_seed": 2}, "with the global `random` or `numpy.random`; draw from self.rng"),
        ({"now": 1_234_567_891.2345, "tick": 0.371}, "with the wall clock; use cluster.now"),
    ]
    for change, cause in variations if thorough else ():
        if play(**change) != first:
            raise _FaultError("determinism", f"its choices differ {cause}")
    return first


def main(order: Path, answers: Path, thorough: bool) -> None:
    """Writes a line per scenario as it ends, so that the first one missing is the one that hung."""
    clock = StagedClock()  # before the policy's file can import a clock by name
    choice, scenarios = pickle.loads(order.read_bytes())
    strategy = choose_strategy(*choice)
    for pickled in scenarios:
        try:
            answer = {"events": _try(pickle.loads(pickled), strategy, clock, thorough)}
        except Exception as error:
            answer = {"check": getattr(error, "check", "choices"), "message": str(error)}
        with answers.open("a", encoding="utf-8") as file:
            print(json.dumps(answer), file=file)
