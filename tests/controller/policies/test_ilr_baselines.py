from dataclasses import replace

import pytest

from testbed import InputError, simulate
from tests.controller.policies.layered import batch, catalogue, node, random_batch


def nodes(count, **more):
    return [node(f"n{at + 1}", **more) for at in range(count)]


def test_mcll_follows_the_layers_up_to_its_limit():
    # The limits are 1, 2, 3, 3, 4, 5 tasks a node.
    assert simulate(batch("PPPPPP", nodes(2)), "mcll").outcomes.node == ["n1", "n1", "n1", "n2", "n1", "n1"]


def test_mcll_has_no_cache():
    assert list(simulate(batch("PRQS"), "mcll").outcomes.end) == [8, 17, 23, 28]


def test_adcs_commits_the_pair_that_ends_first():
    # Alone, S takes 5 s, Q 6, P 8 and R 9.
    outcomes = simulate(batch("PQRS", nodes(2)), "adcs").outcomes
    assert (outcomes.node, list(outcomes.end)) == (["n1", "n2", "n2", "n1"], [13, 6, 15, 5])


def test_adcs_runs_the_shortest_task_of_an_image_first():
    scenario = batch("SS")
    tasks = [replace(scenario.tasks[0], duration=9), scenario.tasks[1]]
    assert list(simulate(replace(scenario, tasks=tasks), "adcs").outcomes.end) == [17, 5]


def test_adcs_gets_through_more_kinds_than_compete_at_once():
    assert simulate(random_batch(1, tasks=200, nodes=2, images=150), "adcs").summary["done"] == 200


@pytest.mark.parametrize(("backtracking", "second"), [(0, "n1"), (1, "n2"), (2, "n3")])
def test_rcco_tries_the_next_best_nodes_for_an_earlier_start(backtracking, second):
    # The second R would start at 9 on n1, at 3 on n2, which has its base, and at 1 on the fast n3.
    base = catalogue({"base": "a"})["base"]
    cluster = [node("n1", warm=(catalogue()["R"],)), node("n2", warm=(base,)), node("n3", bandwidth=7)]
    scenario = batch("RR", cluster, catalogue() | {"base": base}, duration=9)
    assert simulate(scenario, f"rcco,backtracking={backtracking}").outcomes.node == ["n1", second]


def test_rcco_reaches_every_node_of_a_cold_cluster():
    images = catalogue({name: name for name in "abcde"})
    assert len(set(simulate(batch("abcde", nodes(5), images), "rcco").outcomes.node)) == 5


@pytest.mark.parametrize("policy", ["mcll,fairness=0.5", "rcco,backtracking=-1", "rcco,backtracking=0.5"])
def test_settings_are_checked(policy):
    with pytest.raises(InputError, match="; give a"):
        simulate(batch("P"), policy)
