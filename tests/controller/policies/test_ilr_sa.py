from dataclasses import replace

import pytest

from controller.policies.ilr_sa_ex import cube_root
from testbed import InputError, Policy, simulate
from tests.controller.policies.layered import MB, batch, node, random_batch


@pytest.mark.parametrize(
    ("order", "policy", "ends", "act", "pulled", "reuse"),
    [
        ("PQRS", "round-robin", [8, 14, 19, 24], 16.25, 16, 0.20),
        ("PRQS", "round-robin", [8, 11, 17, 19], 13.75, 11, 0.45),
        ("PQRS", "ilr-sa-13", [8, 14, 19, 24], 16.25, 16, 0.20),
        ("PQRS", "ilr-sa", [8, 17, 11, 19], 13.75, 11, 0.45),
        ("PRQS", "ilr-sa", [8, 11, 17, 19], 13.75, 11, 0.45),
        ("PQRS", "ilr-sa-ex", [8, 17, 11, 19], 13.75, 11, 0.45),
    ],
)
def test_worked_example(order, policy, ends, act, pulled, reuse):
    result = simulate(batch(order), policy, eviction="knapsack")
    assert list(result.outcomes.end) == ends
    assert (result.summary["act"], result.summary["bytes_pulled"]) == (act, pulled * MB)
    assert result.summary["reuse"] == pytest.approx(reuse)


def test_worked_example_without_a_cache():
    assert list(simulate(batch("PRQS"), "round-robin", eviction="none").outcomes.end) == [8, 17, 23, 28]


@pytest.mark.parametrize(("alpha", "third"), [(1, "n1"), (0, "n2")])
def test_alpha_weighs_a_nodes_mean_against_its_last_end(alpha, third):
    # n1 holds S (ends at 5) and n2 holds P (8). R would end at 14 on n1 and at 11 on n2: both means are 9.5.
    result = simulate(batch("SPR", [node("n1", cache=20), node("n2", cache=20)]), f"ilr-sa,alpha={alpha}")
    assert result.outcomes.node == ["n1", "n2", third]


def test_alpha_is_checked():
    with pytest.raises(InputError, match="alpha is 2; give a weight from 0 to 1"):
        simulate(batch("P"), "ilr-sa,alpha=2")


def phase_one_from_scratch(scenario):
    """Simulates each node's whole queue for each choice, as the paper does."""
    queues, chosen = {one: [] for one in scenario.nodes}, []

    class InOrder(Policy):
        def place(self, task, cluster):
            return cluster.nodes[0]

    def objective(one, task):
        summary = simulate(replace(scenario, nodes=[one], tasks=[*queues[one], task]), InOrder).summary
        return round(summary["act"] + summary["makespan"], 6)

    for task in scenario.tasks:
        best = min(scenario.nodes, key=lambda one: objective(one, task))
        queues[best].append(task)
        chosen.append(best.name)
    return chosen


@pytest.mark.parametrize("seed", range(8))
def test_phase_one_places_as_if_it_simulated_every_queue_anew(seed):
    scenario = random_batch(seed, tasks=25, nodes=3)
    # With room for everything, random eviction plays no part.
    scenario = replace(scenario, nodes=[replace(one, cache=100 * MB) for one in scenario.nodes])
    assert simulate(scenario, "ilr-sa").outcomes.node == phase_one_from_scratch(scenario)


def test_a_later_arrival_meets_the_nodes_as_they_are_by_then():
    scenario = batch("PSRQ", [node("n1"), node("n2")])
    tasks = [replace(task, arrival=100 * (at > 1)) for at, task in enumerate(scenario.tasks)]
    outcomes = simulate(replace(scenario, tasks=tasks), "ilr-sa").outcomes
    assert (outcomes.node, list(outcomes.end)) == (["n1", "n2", "n1", "n2"], [8, 5, 103, 103])


def test_cube_root_is_exact():
    assert [cube_root(n) for n in (1, 7, 8, 124, 125, 999, 1000, 10**12 - 1)] == [1, 1, 2, 4, 5, 9, 10, 9999]
