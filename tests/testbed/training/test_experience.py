import numpy as np
import pytest

from controller.learning.weights import Weights
from controller.strategy import choose_strategy
from testbed import Environment, Image, Node, Scenario, Task, load_scenario
from testbed.training.experience import rehearse

IMAGE = Image.of("i", [("l", 1)])
WORK = [(0, 2), (0, 4), (0, 6), (20, 2)]
SHARED = Scenario(
    "s",
    1,
    [Node("n", 2, 9, 9, 1, warm=(IMAGE,))],
    {"i": IMAGE},
    [Task(f"t{n}", IMAGE, at, work, 0, 1, work=work) for n, (at, work) in enumerate(WORK)],
    cpu_sharing="split",
)


def play(scenario, name, successor, **more):
    strategy = choose_strategy(name)
    inputs = Environment(scenario, observer=strategy.policy.observer).observation_space.shape[-1]
    parameters = strategy.policy.network.initial(np.random.default_rng(1), inputs, len(scenario.nodes))
    return rehearse(
        scenario, strategy, Weights(parameters, np.float32(0), np.float32(1), {}), successor, **more
    )


def test_a_choice_earns_its_own_tasks_reward_and_is_followed_by_the_committed_state():
    seen, total = play(SHARED, "gru-sac", "committed")
    assert (seen.reward.tolist(), total) == ([-3, -6, -9, -1], -19)
    assert (seen.state[:, 0].tolist(), seen.next_state[:, 0].tolist()) == ([0.5] * 4, [0] * 4)
    assert (seen.state[:, -6:] == seen.next_state[:, -6:]).all()
    assert seen.goes_on.tolist() == [1, 1, 1, 0]


def test_the_gru_forgets_at_each_slot():
    assert play(SHARED, "gru-sac", "committed")[0].memory.any(-1).tolist() == [False, True, True, False]


def test_a_marginal_reward_is_what_the_choice_added_to_the_total():
    """The first task alone takes 1 s, the first two 2 + 4, and all three 3 + 6 + 9."""
    seen, total = play(SHARED, "shared-ppo", "next", marginal=True)
    assert (seen.reward.tolist(), total) == (pytest.approx([-1, -5, -12, -1]), -19)
    assert (seen.next_state[:-1] == seen.state[1:]).all()


def test_ojts_pays_utility_a_tenth_for_a_batch_task_and_minus_one_for_a_bad_pick():
    scenario = load_scenario("ojts", 1, {"workload.0.span": 5, "workload.1.count": 1})
    assert {round(float(reward), 6) for reward in play(scenario, "ojts", "next")[0].reward} == {2, 0.1, -1}
