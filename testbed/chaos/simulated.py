"""Small awkward scenarios with random faults, under every policy that needs no trained weights."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random

from controller import strategy as strategies
from controller.self_scheduling import SelfScheduling
from controller.strategy import choose_strategy
from node_agent import rules
from node_agent.player import Costs
from testbed.check import awkward
from testbed.invariants import violations
from testbed.result import Result
from testbed.simulation import play
from workloads import faults as f
from workloads import plugins
from workloads.errors import InputError
from workloads.faults import Fault
from workloads.model import Node
from workloads.scenario import Scenario
from workloads.sharing import DataObject, Job, Sharing

MB = 10**6
_MOST_TASKS = 20
_SLOW_NODE = Costs(dispatch=0.1, pull=0.1, start=0.3, start_gap=0.1, stop=0.5, report=0.5)


@cache
def policies() -> list[str]:
    names = plugins.names(strategies.PACKAGE)
    return [name for name in names if not hasattr(choose_strategy(name).policy, "weights")]


@cache
def _bases() -> list[Scenario]:
    return list(awkward.scenarios())


def random_faults(rng: Random, nodes: Sequence[Node], span: float) -> list[Fault]:
    """Half of the moments are whole seconds, so that faults meet each other, arrivals and ends."""

    def pause() -> float:
        return float(rng.randint(0, 12)) if rng.random() < 0.5 else rng.uniform(0, span / 2)

    faults: list[Fault] = []
    for node in nodes:
        now = pause()
        if rng.random() < 0.15:
            faults.append(Fault(now, f.JOIN, node.name))
        for _ in range(rng.randint(0, 3)):
            kind, undoing = rng.choice([(f.CRASH, f.RESTART), (f.PARTITION, f.HEAL)])
            faults.append(Fault(now := now + pause(), kind, node.name))
            if kind == f.CRASH and rng.random() < 0.2:
                break
            faults.append(Fault(now := now + pause(), undoing, node.name))
        for _ in range(rng.randint(0, 2)):
            faults.append(Fault(pause(), f.BANDWIDTH, node.name, node.bandwidth * rng.choice([0.2, 1, 5])))
            faults.append(Fault(pause(), f.LOAD, node.name, node.cpu * rng.choice([0, 0.5, 0.9, 2])))
    if rng.random() < 0.4:
        faults += [Fault(now := pause(), f.REGISTRY_DOWN), Fault(now + pause(), f.REGISTRY_UP)]
    return sorted(faults, key=lambda fault: fault.at)


def _with_sharing(rng: Random, scenario: Scenario) -> Scenario:
    names = [node.name for node in scenario.nodes]
    communities = {name: tuple(rng.sample(names, rng.randint(1, len(names)))) for name in "ab"}
    objects = {
        name: DataObject(rng.choice([0, MB, 30 * MB]), rng.choice([None, *communities]))
        for name in ("given", *(task.name for task in scenario.tasks))
    }
    tasks = [
        replace(task, reads=("given", *task.after), writes=(task.name,), job=rng.choice(["free", "bound"]))
        for task in scenario.tasks
    ]
    job = Job(("a", "b"), rng.choice([0, 500 * MB]), rng.choice([0, 20 * MB]), rng.choice([None, 0.8]))
    return replace(
        scenario, tasks=tasks, sharing=Sharing(communities, {"bound": job}, objects, rng.randint(1, 3))
    )


def simulate_one(seed: int, policy: str | None = None) -> Result:
    rng, name = Random(f"{seed} chaos"), policy or policies()[seed % len(policies())]
    base = rng.choice(_bases())
    tasks = [
        replace(task, work=task.cpu * task.duration or None)
        if not task.service and rng.random() < 0.5
        else task
        for task in base.tasks[:_MOST_TASKS]
    ]
    span = 30 + max(task.arrival for task in tasks)
    scenario = replace(
        base,
        seed=seed,
        tasks=tasks,
        faults=random_faults(rng, base.nodes, span),
        lost_after=rng.choice([2, 10]),
        slot=rng.choice([base.slot, base.slot, 3.0]),
        cpu_sharing=rng.choice(["quota", "quota", "quota", "split"]),
    )
    # Whole images, which that rule stores, would not fit these caches.
    eviction = rng.choice([None, *(rule for rule in plugins.names(rules.PACKAGE) if rule != "entire")])
    behaviour = rng.choice(["strict", "overtake"]), rng.choice(["admitted", "ahead"])
    strategy = choose_strategy(name, eviction, *behaviour)
    if isinstance(strategy.policy, SelfScheduling):
        strategy.policy.speculation = rng.random() < 0.5
        scenario = _with_sharing(rng, scenario) if rng.random() < 0.5 else scenario
    return play(scenario, strategy, rng.choice([None, [_SLOW_NODE] * len(base.nodes)]))


def problems(result: Result) -> Iterator[str]:
    """Broken invariants, and tasks that could have been released but have no outcome."""
    yield from violations(result)
    tasks = result.scenario.tasks
    status = dict(zip((task.name for task in tasks), result.outcomes.status, strict=True))
    for task in tasks:
        if status[task.name] == "unfinished" and all(status[parent] == "done" for parent in task.after):
            yield f'task "{task.name}" was lost: {result.outcomes.stop_reason}'
    if not math.isfinite(result.outcomes.last_time):
        yield "the run never ended"


def try_seed(seed: int) -> list[str]:
    try:
        result = simulate_one(seed)
    except InputError as error:
        return [str(error)]
    return [f"{result.info['policy']}: {problem}" for problem in problems(result)]
