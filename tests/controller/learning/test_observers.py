import numpy as np
import pytest

from controller.learning.observers import GruSacObserver, NodeObserver, OjtsObserver
from testbed import Environment, Image, Node, Scenario, Task

BASE, APP = Image.of("base", [("os", 6)]), Image.of("app", [("os", 6), ("app", 2)])
NODES = [
    Node("has-base", 4, 10, 20, 2, warm=(BASE,), compute_power=8),
    Node("empty", 2, 20, 7 + 1, 4, compute_power=6),
]


def second_observation(observer):
    """Of a task of 6 core-seconds, after one of 3 went to the empty node in the same slot."""
    tasks = [Task(f"t{work}", APP, 0, work, 0, 5, deadline=9, input=4, work=work) for work in (3, 6)]
    scenario = Scenario("s", 1, NODES, {"base": BASE, "app": APP}, tasks, cpu_sharing="split", time_weight=2)
    environment = Environment(scenario, observer=observer)
    environment.reset()
    return environment.step(1)[0]


def test_gru_sac_sees_7n_plus_6_numbers():
    nodes, image, waits, task = [0.25, 10, 14, 2, 8, 0.5, 15, 8, 4, 6], [2, 1], [1, 2], [8, 1, 5, 6, 4, 9]
    assert second_observation(GruSacObserver).tolist() == nodes + image + waits + task


def test_ojts_sees_4n_plus_4_numbers():
    assert second_observation(OjtsObserver).tolist() == [4, 10, 0, 0, 2, 15, 0, 1, 0, 5, 6, 0]


def test_a_node_row_holds_missing_layers_and_the_cost_to_others():
    """The unit of time is 6 core-seconds on 3 cores: 2 s."""
    first, second = np.sinh(second_observation(NodeObserver))
    assert 2 * first[:6] == pytest.approx([1, 1, 2, 1.5, 0, 6], rel=1e-5)
    assert 2 * second[:6] == pytest.approx([2, 0, 1, 6, 1.5, 9], rel=1e-5)
    assert second[6:] == pytest.approx([1, 0.75, 0, 0.25, 0, 2 / 3, 1, 1, 0.5], rel=1e-5)
