"""The methods on a problem of two states, whose best policy is known.

In state 0, action 0 pays 1 and stays, and action 1 pays 0 and leads to state 1. There, action 0 pays 6 and
action 1 pays 0, and both lead back. Action 2 is masked. With γ = 0.5 it is best to give up the 1.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from controller.learning.network import Network
from testbed.training import ddpg, dqn, ppo, sac
from testbed.training.experience import Transitions

REWARD, NEXT = np.array([[1.0, 0], [6, 0]]), np.array([[0, 1], [0, 0]])
STATES, MASK = np.eye(2, dtype="f"), np.array([True, True, False])
PLAIN, GRU = Network(dense=(8,)), Network(dense=(8,), recurrent=(3, 2))
FAST = {"discount": 0.5, "actor_rate": 0.01, "critic_rate": 0.01, "batch": 64}


def transitions(states, actions, actor, choices=3):
    masks, memory = np.tile(MASK[:choices], (len(states), 1)), np.tile(actor.blank_memory(), (len(states), 1))
    reward, following = REWARD[states, actions].astype("f"), STATES[NEXT[states, actions]]
    return Transitions(STATES[states], memory, masks, actions, reward, following, masks, np.ones_like(reward))


def every_transition(actor, choices=3):
    return transitions(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), actor, choices)


def iterated_values(value_of):
    values = np.zeros((2, 2))
    for _ in range(60):
        values = REWARD + 0.5 * value_of(values)[NEXT]
    return values


def learned_from_replay(method, actor, choices=3):
    rng = np.random.default_rng(1)
    learned = method.start(actor, rng, 2, choices)
    return method.learn(actor, learned, None, every_transition(actor, choices), rng)[0].parameters


def scores(actor, parameters):
    return np.asarray(actor(np, parameters["actor"], STATES, np.tile(actor.blank_memory(), (2, 1)))[0])[:, :2]


def test_sacs_target_by_hand():
    """π = (¼, ¾) and min Q′ = (1, 2), once the third node is masked."""
    method, actor = sac.Sac(discount=0.9, temperature=0.5), Network(dense=())
    zeros = jax.tree.map(np.zeros_like, method.start(actor, np.random.default_rng(1), 2, 3).parameters)
    parameters = zeros | {"actor": zeros["actor"] | {"dense0.bias": np.log([1, 3, 100])}}
    heads = np.array([[1.0, 5, 99], [4, 2, 99]])
    targets = {
        "critics": [c | {"dense2.bias": head} for c, head in zip(zeros["critics"], heads, strict=True)]
    }
    batch = every_transition(actor)._replace(goes_on=np.array([1, 1, 1, 0]))
    value = 0.25 * (1 - 0.5 * np.log(0.25)) + 0.75 * (2 - 0.5 * np.log(0.75))
    expected = [1 + 0.9 * value, 0.9 * value, 6 + 0.9 * value, 0]
    np.testing.assert_allclose(method.target(actor, parameters, targets, batch, None), expected, rtol=1e-6)


def test_sacs_gradients_match_finite_differences_of_the_papers_two_losses():
    """Each loss is written out again in numpy, with all that it must not train held still."""
    method, rng = sac.Sac(temperature=0.3), np.random.default_rng(2)
    start = method.start(GRU, rng, 2, 3).parameters
    parameters, targets = (jax.tree.map(lambda a: rng.normal(0, 0.4, a.shape), start) for _ in range(2))
    batch = every_transition(GRU)._replace(memory=rng.normal(size=(4, 5)))

    def soft(actor, critics, state, memory):
        output, memory = GRU(np, actor, state, memory)
        chances = softmax(output[:, :2], -1)
        least = np.minimum(*(sac.CRITIC(np, critic, state)[0][:, :2] for critic in critics))
        return (chances * (least - 0.3 * np.log(chances))).sum(-1), memory

    after = soft(parameters["actor"], parameters["critics"], batch.state, batch.memory)[1]
    target = batch.reward + 0.98 * soft(parameters["actor"], targets["critics"], batch.next_state, after)[0]

    def loss(moved):
        values = [
            sac.CRITIC(np, critic, batch.state)[0][range(4), batch.action] for critic in moved["critics"]
        ]
        gain = soft(moved["actor"], parameters["critics"], batch.state, batch.memory)[0].mean()
        return sum(((value - target) ** 2).mean() for value in values) - gain

    gradient = jax.jit(jax.grad(lambda moved: method.loss(GRU, moved, targets, batch)))(parameters)
    for leaf, slopes in zip(jax.tree.leaves(parameters), jax.tree.leaves(gradient), strict=True):
        direction = rng.normal(size=leaf.shape)
        up, down = (
            loss(jax.tree.map(lambda a, by=step * direction, at=leaf: a + by if a is at else a, parameters))
            for step in (1e-7, -1e-7)
        )
        assert (np.asarray(slopes) * direction).sum() == pytest.approx((up - down) / 2e-7, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("actor", [PLAIN, GRU], ids=["sac", "gru-sac"])
def test_sac_reaches_the_soft_optimum(actor):
    best = iterated_values(lambda values: logsumexp(values, -1))
    parameters = learned_from_replay(sac.Sac(**FAST, temperature=1, updates=1500, trail=0.05), actor)
    for critic in parameters["critics"]:
        np.testing.assert_allclose(sac.CRITIC(np, critic, STATES)[0][:, :2], best, atol=0.15)
    np.testing.assert_allclose(softmax(scores(actor, parameters), -1), softmax(best, -1), atol=0.03)
    assert scores(actor, parameters).argmax(-1).tolist() == [1, 0]


def test_dqn_reaches_the_optimal_values():
    parameters = learned_from_replay(dqn.Dqn(**FAST, updates=1500, trail=0.05), PLAIN)
    np.testing.assert_allclose(scores(PLAIN, parameters), [[3, 4], [8, 2]], atol=0.1)


def test_ddpg_finds_the_best_policy():
    method = ddpg.Ddpg(**FAST | {"actor_rate": 0.001}, updates=3000, trail=0.05)
    assert scores(PLAIN, learned_from_replay(method, PLAIN, choices=2)).argmax(-1).tolist() == [1, 0]


def test_ppo_finds_the_best_policy():
    method, rng = ppo.Ppo(**FAST), np.random.default_rng(1)
    learned = method.start(PLAIN, rng, 2, 3)
    for _ in range(25):
        chances, states, actions = softmax(scores(PLAIN, learned.parameters), -1), [0], []
        for _ in range(256):
            actions.append(int(rng.random() < chances[states[-1], 1]))
            states.append(NEXT[states[-1], actions[-1]])
        fresh = transitions(np.array(states[:-1]), np.array(actions), PLAIN)
        learned, _ = method.learn(PLAIN, learned, None, fresh, rng)
    assert softmax(scores(PLAIN, learned.parameters), -1)[[0, 1], [1, 0]].min() > 0.9


def test_advantages_decay_and_stop_at_the_end_of_a_run():
    sums = ppo.advantages(jnp.array([1.0, 2, 4, 8]), jnp.array([1.0, 1, 0, 0]), 0.5)
    assert sums.tolist() == [3, 4, 4, 8]
