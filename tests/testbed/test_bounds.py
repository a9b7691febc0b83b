from dataclasses import replace
from itertools import permutations, product

import pytest

from controller import strategy
from node_agent import rules
from testbed import InputError, Policy, load_scenario, simulate
from testbed.bounds import Bounds, lower_bounds
from tests.controller.policies.layered import MB, batch, catalogue, node, random_batch
from workloads import plugins


def holds(bounds, summary):
    return bounds.act <= summary["act"] + 1e-9 and bounds.makespan <= summary["makespan"] + 1e-9


@pytest.mark.parametrize(
    ("scenario", "act", "makespan"),
    [
        (batch("P"), 8, 8),
        # One pull of 3 s, then three runs in turn: 5, 7, 9.
        (batch("SSS"), 7, 9),
        # The link is the limit: 3 and 3 + 6 MB, each followed by a run.
        (batch("PS", [node(cpu=2, cache=20)]), 8, 11),
        (batch("SS", [node(warm=(catalogue()["S"],))]), 3, 4),
        (replace(batch("PS", [node("a"), node("b")]), uplink=0.5 * MB), 14, 20),
    ],
)
def test_bounds_that_a_schedule_reaches(scenario, act, makespan):
    bounds = lower_bounds(scenario, preloaded=False)
    assert (bounds.act, bounds.makespan) == pytest.approx((act, makespan))


def test_what_a_rule_could_preload_is_free_by_default():
    scenario = batch("R", [node(cache=9)])
    assert lower_bounds(scenario) == Bounds(3, 3)
    assert simulate(scenario, "random", eviction="oiss").summary["act"] == 3


def test_pinned_tasks_do_not_pool_their_nodes():
    scenario = batch("SSS", [node("a"), node("b")])
    scenario = replace(scenario, tasks=[replace(task, node="a") for task in scenario.tasks])
    assert lower_bounds(scenario, preloaded=False) == Bounds(7, 9)


def test_rejected_tasks_and_a_late_batch():
    scenario = batch("SR", [node(cache=3)])
    assert lower_bounds(replace(scenario, tasks=[replace(t, arrival=10) for t in scenario.tasks])) == Bounds(
        5, 15
    )
    assert lower_bounds(batch("R", [node(cache=3)])) is None


def test_burning_work_may_be_given_all_of_a_node():
    class Greedy(Policy):
        def decide(self, ready, ended, cluster):
            return [(task, cluster.nodes[0], 4) for task in ready]

    scenario = batch("S", [node(cpu=4)], duration=8)
    scenario = replace(scenario, tasks=[replace(scenario.tasks[0], work=8)])
    assert lower_bounds(scenario, preloaded=False).act == simulate(scenario, Greedy).summary["act"] == 5


@pytest.mark.parametrize("change", [{"arrival": 1}, {"after": ("P0",)}, {"command": "true"}])
def test_only_plain_batches_have_bounds(change):
    scenario = batch("PS")
    assert (
        lower_bounds(replace(scenario, tasks=[scenario.tasks[0], replace(scenario.tasks[1], **change)]))
        is None
    )
    assert lower_bounds(replace(scenario, horizon=5)) is None


@pytest.mark.parametrize("seed", range(12))
def test_no_schedule_of_a_tiny_batch_beats_the_bounds(seed):
    scenario = random_batch(seed, tasks=4, nodes=2, images=3)
    bounds = lower_bounds(scenario, preloaded=False)
    acts = []
    for order, cut, pull in product(permutations(scenario.tasks), range(5), ["admitted", "ahead"]):
        tasks = [replace(task, node=f"n{int(at < cut)}") for at, task in enumerate(order)]
        summary = simulate(replace(scenario, tasks=tasks), "round-robin", pull=pull).summary
        assert holds(bounds, summary)
        acts.append(summary["act"])
    assert bounds.act > 0.5 * min(acts)


SCENARIOS = [
    random_batch(1, 40, 3),
    random_batch(2, 9, 4),
    load_scenario("ilr-sa", 1, {"workload.count": 60}),
]


@pytest.mark.parametrize("policy", plugins.names(strategy.PACKAGE))
def test_no_policy_beats_the_bounds(policy):
    for scenario, pull in product(SCENARIOS, ["admitted", "ahead"]):
        try:
            summary = simulate(scenario, policy, pull=pull).summary
        except InputError as error:
            assert "testbed train" in str(error)
        else:
            assert holds(lower_bounds(scenario, preloaded=False), summary)


@pytest.mark.parametrize("eviction", plugins.names(rules.PACKAGE))
def test_no_eviction_rule_beats_the_bounds(eviction):
    for scenario in SCENARIOS:
        summary = simulate(scenario, "ilr-sa", eviction=eviction, order="overtake", pull="ahead").summary
        assert holds(lower_bounds(scenario), summary)
