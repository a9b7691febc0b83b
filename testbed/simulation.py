"""`simulate`: one run on the virtual clock."""

from collections.abc import Sequence
from pathlib import Path

from controller.strategy import EvictionLike, PolicyLike, Strategy, choose_strategy
from node_agent.player import Costs
from node_agent.rules import find_rule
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
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """Plays a scenario on the virtual clock, and stores the result in `out` if that is given."""
    if out is not None:
        check_free(Path(out), force)
    strategy = choose_strategy(policy, eviction, order, pull, weights)
    result = play(load_scenario(scenario, seed), strategy)
    if out is not None:
        result.save(out, force)
    return result


def play(scenario: Scenario, strategy: Strategy, costs: Sequence[Costs] | None = None) -> Result:
    """`simulate`, for a scenario and a strategy that are loaded. `costs` are by node."""
    scenario = as_stored(scenario, strategy)
    simulation = Simulation(scenario, strategy, costs)
    simulation.play()
    facts = {"model": "calibrated" if costs else "ideal", "plan_seconds": simulation.dispatcher.plan_seconds}
    return Result(scenario, simulation.log, describe(scenario, strategy, "simulated") | facts)


def as_stored(scenario: Scenario, strategy: Strategy) -> Scenario:
    """The scenario with its images as the eviction rule stores them."""
    images = find_rule(strategy.behaviour.eviction).catalogue(scenario.images)
    return scenario if images is scenario.images else scenario.with_images(images)
