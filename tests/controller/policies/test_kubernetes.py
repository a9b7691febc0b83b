from dataclasses import replace

import numpy as np
import pytest

from controller.policies.kubernetes import balanced_allocation, image_locality, least_allocated
from testbed import InputError, simulate
from tests.controller.policies.held import GB, node, scenario, task
from workloads.model import Image

MIB = 2**20


@pytest.mark.parametrize(
    ("mebibytes", "holders", "score"), [(500, 1, 2), (500, 5, 23), (200, 1, 0), (5000, 10, 100)]
)
def test_image_locality(mebibytes, holders, score):
    assert image_locality(mebibytes * MIB, holders, 10) == score


def test_resource_scores():
    requested, allocatable = np.array([[2000], [5120 * MIB]]), np.array([[4000], [8192 * MIB]])
    assert least_allocated(requested, allocatable).tolist() == [43]
    assert balanced_allocation(requested, allocatable).tolist() == [93]


def chosen(nodes, tasks, policy="kubernetes", seed=1):
    return simulate(scenario(nodes, tasks, seed), policy).outcomes.node[-1]


@pytest.mark.parametrize(("mebibytes", "winner"), [(600, "warm"), (500, "idle")])
def test_a_whole_image_outweighs_load_only_if_it_is_large(mebibytes, winner):
    # L is 75 against 50, and I is 28 or 23. The idle node has all but a byte, which earns nothing.
    base = Image.of("base", [("base", mebibytes * MIB)])
    image = Image.of("app", [*base.layers.items(), ("top", 1)])
    nodes = [node("idle", 4, 4, warm=(base,)), node("warm", 4, 4, warm=(image,))]
    tasks = [task("load", 1, 1, 9, 0, base, node="warm"), task("pod", 1, 1, 1, 1, image)]
    assert chosen(nodes, tasks) == winner


def test_balance_by_level_or_by_change():
    # Even: L 60, B 100 → 90. Skewed: L 58, B 76 → 86. So 150 against 144, or with 70 and 80, 130 against 138.
    nodes = [node("even", 100, 100), node("skewed", 100, 100)]
    tasks = [task("a", 30, 30, 9, node="even"), task("b", 8, 56, 9, node="skewed"), task("pod", 20, 0, 1, 1)]
    assert chosen(nodes, tasks) == "even"
    assert chosen(nodes, tasks, "kubernetes,balance=change") == "skewed"
    with pytest.raises(InputError, match='balance is "new"; use classic or change'):
        chosen(nodes, tasks, "kubernetes,balance=new")


def test_ties_are_drawn_by_the_seed():
    nodes, tasks = [node(name, 4, 4) for name in "abc"], [task("pod", 1, 1)]
    draws = [[chosen(nodes, tasks, seed=seed) for seed in range(20)] for _ in range(2)]
    assert draws[0] == draws[1] and set(draws[0]) == set("abc")


def test_a_pod_that_fits_nowhere_waits_for_the_first_node_with_room():
    nodes = [node("a", 2, 4), node("b", 2, 4)]
    tasks = [task("on a", 1, 1, 9, node="a"), task("on b", 1, 1, 5, node="b"), task("pod", 2, 1, 1, 1)]
    result = simulate(
        scenario(nodes, [*tasks, replace(tasks[2], name="small", cpu=1, memory=GB)]), "kubernetes"
    )
    assert (result.outcomes.node[2], *result.outcomes.dispatched[2:]) == ("b", 5, 1)
    assert result.summary["eviction"] == "kubelet"
