"""`run`: one run on real containers."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from controller import event_file
from controller.real.actor import Controller, Record
from controller.real.conductor import Plan
from controller.real.supplies import supply
from controller.strategy import EvictionLike, PolicyLike, Strategy, choose_strategy
from node_agent.machine import starting_layers
from node_agent.mqtt import Broker
from registry.client import RegistryClient, RegistryError
from testbed import stack
from testbed.feasibility import check_feasible
from testbed.lab.inventory import check_hosts, chosen_lab
from testbed.progress import Meter
from testbed.ray_start import start_ray
from testbed.result import Result, begin, check_free, describe, write_json
from testbed.scenario_file import ScenarioLike, load_scenario
from testbed.simulation import as_stored
from testbed.stack.moved import broker_url
from testbed.verdict import judge
from workloads.errors import InputError, PlatformError
from workloads.scenario import Scenario

_POLL_SECONDS = 0.5


def run(
    scenario: ScenarioLike,
    policy: PolicyLike,
    *,
    eviction: EvictionLike | None = None,
    seed: int | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    allow_network: bool = False,
) -> Result:
    """Runs a scenario on real containers, bringing the stack up if need be. Stores the result in `out`."""
    strategy = choose_strategy(policy, eviction, order, pull, weights)
    return measure(
        load_scenario(scenario, seed), strategy, None if out is None else Path(out), force, allow_network
    )


def measure(
    scenario: Scenario, strategy: Strategy, out: Path | None, force: bool = False, allow_network: bool = False
) -> Result:
    """`run`, for a scenario and a strategy that are loaded. However it ends, `out` holds what happened."""
    if out is not None:
        check_free(out, force)
    scenario = as_stored(scenario, strategy)
    check_feasible(scenario, strategy)
    check_hosts(scenario.nodes, chosen_lab())
    with Meter() as meter:
        actor, endpoints, plan = _prepare(scenario, strategy, out, allow_network, meter)
        pickled = _pickle(plan)
        info = describe(scenario, strategy, "measured")
        info |= {"scale": asdict(scenario.scale), "stack": endpoints.identity}
        if out is not None:
            begin(out, scenario, info, force)
        record, interrupted = _conduct(actor, stack.broker_of(endpoints), pickled, meter)
    info |= record.facts
    result = Result(scenario, record.log, info)
    info |= judge(result)
    if out is not None:
        write_json(out / "run.json", info)
        result.write_tables(out)
    if record.error:
        raise record.error
    if interrupted:
        raise KeyboardInterrupt
    return result


@cache
def _controller() -> Any:
    """The process's one controller actor. It takes no CPU slot, so it never keeps a sweep waiting."""
    start_ray()
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Controller).options(num_cpus=0, max_concurrency=3, scheduling_strategy=here).remote()


def _prepare(
    scenario: Scenario, strategy: Strategy, out: Path | None, network: bool, meter: Meter
) -> tuple[Any, stack.Endpoints, Plan]:
    """Brings up the stack and fills its registry, while Ray starts."""
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(_controller)
        endpoints = stack.ensure(len(scenario.nodes), progress=meter.say)
        client = RegistryClient(endpoints.registry, endpoints.registry_username, endpoints.registry_password)
        preloaded = {
            layer
            for node in scenario.nodes
            for layer in starting_layers(node, strategy.behaviour, scenario.images)
        }
        try:
            supplies = supply(scenario, preloaded, client, meter.publishing)
        except RegistryError as error:
            raise PlatformError(f"The registry did not take the layers: {error}") from error
        finally:
            client.close()
        if not starting.done():
            meter.say("Starting the controller")
        actor = starting.result()
    if busy := _get(actor.survey.remote(stack.broker_of(endpoints))):
        stack.ensure(len(scenario.nodes) + busy, progress=meter.say)
    events_path = None if out is None else out.resolve() / event_file.NAME
    return actor, endpoints, Plan(scenario, strategy, supplies, network, events_path)


def _pickle(plan: Plan) -> bytes:
    from ray import cloudpickle

    try:
        pickled: bytes = cloudpickle.dumps(plan)
    except Exception as error:
        raise InputError(
            f"policy {plan.strategy.policy_name} cannot be sent to the controller: {error}; "
            "open files and connections in setup()"
        ) from error
    return pickled


def _get(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayActorError as error:
        _controller.cache_clear()
        raise PlatformError("The controller died. `testbed report` reads what it had recorded.") from error


def _conduct(actor: Any, broker: Broker, plan: bytes, meter: Meter) -> tuple[Record, bool]:
    """Follows the run to its end. Ctrl-C asks it to stop and clean up; a second one stops waiting."""
    import ray

    running = actor.run.remote(broker, plan, [os.path.abspath(path) for path in sys.path], os.getcwd())
    try:
        while not ray.wait([running], timeout=_POLL_SECONDS)[0]:
            if progress := _get(actor.progress.remote()):
                meter.running(progress)
            if _get(actor.misses_broker.remote()) and (url := broker_url()):
                actor.redirect.remote(url)
    except KeyboardInterrupt:
        meter.say("Stopping, and cleaning up the nodes")
        actor.interrupt.remote()
        return _get(running), True
    return _get(running), False
