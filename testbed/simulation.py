"""`simulate`: one run on the virtual clock."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from controller.self_scheduling import SelfScheduling
from controller.strategy import EvictionLike, PolicyLike, Strategy, choose_strategy
from node_agent.player import Costs
from node_agent.rules import find_rule
from testbed.calibration import Calibration
from testbed.peer_simulation import PeerSimulation
from testbed.result import Result, check_free, describe
from testbed.scenario_file import ScenarioLike, load_scenario
from testbed.simulator import Simulation
from workloads.scenario import Scenario


def simulate(
    scenario: ScenarioLike,
    policy: PolicyLike,
    *,
    eviction: EvictionLike | None = None,
    seed: int | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
    calibration: str | Path | Calibration | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """Plays a scenario on the virtual clock, and stores the result in `out` if that is given.

    With a calibration it predicts a real run at the scenario's scale. Without, the model is ideal.
    """
    if out is not None:
        check_free(Path(out), force)
    strategy = choose_strategy(policy, eviction, order, pull, weights)
    loaded = load_scenario(scenario, seed)
    fitted = None if calibration is None else Calibration.load(calibration)
    result = play(loaded, strategy, fitted.costs(loaded) if fitted else None)
    if out is not None:
        result.save(out, force)
    return result


def play(scenario: Scenario, strategy: Strategy, costs: Sequence[Costs] | None = None) -> Result:
    """`simulate`, for a scenario and a strategy that are loaded. `costs` are by node."""
    scenario = as_stored(scenario, strategy)
    simulation: Simulation | PeerSimulation
    if isinstance(strategy.policy, SelfScheduling):
        simulation = PeerSimulation(scenario, strategy, strategy.policy.charter(scenario), costs)
    else:
        simulation = Simulation(scenario, strategy, costs)
    simulation.play()
    facts: dict[str, object] = {
        "model": "calibrated" if costs else "ideal",
        "plan_seconds": simulation.dispatcher.plan_seconds if isinstance(simulation, Simulation) else 0.0,
    }
    facts |= {"costs": [asdict(own) for own in costs]} if costs else {}
    return Result(scenario, simulation.log, describe(scenario, strategy, "simulated") | facts)


def as_stored(scenario: Scenario, strategy: Strategy) -> Scenario:
    """The scenario as the strategy plays it, with its images as the eviction rule stores them."""
    if scenario.radio and isinstance(strategy.policy, SelfScheduling):
        scenario = replace(scenario, radio=None)  # only a dispatcher can share a channel out
    images = find_rule(strategy.behaviour.eviction).catalogue(scenario.images)
    return scenario if images is scenario.images else scenario.with_images(images)
