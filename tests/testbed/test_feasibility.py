"""Refusals that come before any engine is looked for."""

import re

import pytest

import testbed
from controller.strategy import choose_strategy
from testbed.feasibility import check_feasible


def scenario(**scale):
    return {
        "nodes": [{"name": "n", "cpu": 1, "memory": "1 GB", "cache": "9 GB", "bandwidth": "1 MB/s"}],
        "images": {"generator": "dockerhub", "count": 1},
        "workload": {"generator": "batch", "count": 1, "work": 1, "cpu": 0.5},
        "scale": scale,
    }


@pytest.mark.parametrize(("factor", "others"), [("time", {}), ("cpu", {"time": 100})])
def test_a_burn_too_small_to_enforce_names_a_scale_that_works(factor, others):
    with pytest.raises(testbed.InputError, match=f'task "t1".*scale.{factor}') as refusal:
        testbed.run(scenario(**{factor: 0.0001}, **others), "random")
    advised = float(re.search(r"to ([\d.]+) or more", str(refusal.value))[1])
    check_feasible(testbed.load_scenario(scenario(**{factor: advised}, **others)), choose_strategy("random"))


def test_a_link_too_slow_to_shape():
    with pytest.raises(testbed.InputError, match=r'node "n".*cannot be shaped'):
        testbed.run(scenario(size=1e-5), "random")


def test_an_impossible_first_choice():
    class Greedy(testbed.Policy):
        def decide(self, ready, ended, cluster):
            return [testbed.Placement(task, cluster.nodes[0], cpu=5) for task in ready]

    with pytest.raises(testbed.InputError, match='node "n" for task "t1", but it needs 5 cores of 1'):
        testbed.run(scenario(), Greedy)
