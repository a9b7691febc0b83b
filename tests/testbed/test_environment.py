import warnings
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from testbed import AgentPolicy, Environment, Image, InputError, Node, Scenario, Task, load_scenario, simulate
from testbed.invariants import violations

SMALL = {
    "demo": {},
    "gru-sac": {"workload.slots": 40, "nodes.count": 5},
    "ojts": {"workload.0.span": 5, "workload.1.count": 1},
}
IMAGE = Image.of("i", [("l", 2)])
PINNED = Scenario(
    "s",
    1,
    [Node(name, 1, 1, 9, 1) for name in "ab"],
    {"i": IMAGE},
    [Task("free", IMAGE, 0, 1, 1, 1), Task("pinned", IMAGE, 4, 10, 1, 1, node="b")],
)


class Emptiest(AgentPolicy):
    def act(self, observation, mask):
        return np.where(mask, observation[:, 6] - observation[:, 0], -np.inf).argmax()


@pytest.mark.parametrize("name", SMALL)
def test_gymnasiums_checker_passes_without_a_warning(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(Environment(name, settings=SMALL[name]), skip_render_check=True)


@pytest.mark.parametrize("name", SMALL)
def test_an_episode_is_the_run_that_the_same_agent_makes_as_a_policy(name):
    environment = Environment(name, settings=SMALL[name])
    (observation, info), total, over = environment.reset(seed=3), 0, False
    while not over:
        assert observation in environment.observation_space
        observation, reward, over, _, info = environment.step(
            Emptiest().act(observation, info["action_mask"])
        )
        total += reward
    run = simulate(load_scenario(name, 3, SMALL[name]), Emptiest)
    assert environment.result().log == run.log and violations(environment.result()) == []
    if name == "demo":
        assert total == pytest.approx(-80 * run.summary["act"])
    elif name == "gru-sac":
        assert run.summary["deferrals"] > 0
        assert total == pytest.approx(run.summary["tasks"] * run.summary["reward"])


def test_a_masked_action_goes_to_the_first_allowed_node_and_says_so():
    environment = Environment(PINNED)
    environment.reset()
    _, reward, over, _, info = environment.step(0)
    assert (reward, over, info["task"], info["replaced"]) == (-3, False, "pinned", False)
    assert environment.action_masks().tolist() == [False, True]
    _, reward, over, _, info = environment.step(0)
    assert (reward, over, info["rewards"], info["replaced"]) == (-12, True, {"pinned": -12}, True)
    with pytest.raises(ResetNeeded):
        environment.step(0)


def test_at_the_horizon_unfinished_tasks_are_paid_at_their_age_by_the_users_reward():
    environment = Environment(replace(PINNED, horizon=9), reward=lambda task, node, seconds: seconds**2)
    environment.reset()
    assert [environment.step(1)[1] for _ in range(2)] == [9, 25]


def test_unseeded_episodes_differ_and_keep_off_the_small_seeds():
    environment, seeds = Environment("demo"), set()
    for _ in range(3):
        environment.reset()
        seeds.add(environment.result().scenario.seed)
    assert len(seeds) == 3 and min(seeds) >= 10**9


def test_bad_use_is_refused():
    environment = Environment(PINNED)
    environment.reset()
    with pytest.raises(InputError, match="from 0 to 1"):
        environment.step(-1)
    with pytest.raises(InputError, match="can be placed"):
        Environment(replace(PINNED, tasks=[Task("huge", IMAGE, 0, 1, 5, 1)])).reset()
