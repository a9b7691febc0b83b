import math

import jax.numpy as jnp
import numpy as np
import pytest

from controller.learning.network import Network


def scrambled(network, inputs, outputs):
    rng = np.random.default_rng(1)
    return {
        name: rng.normal(size=shape).astype("f") for name, shape in network.shapes(inputs, outputs).items()
    }


def test_a_gru_of_one_cell_follows_the_textbook_equations():
    values = {
        **{"gru0.input": [[0.5, -1, 2]], "gru0.input_bias": [0.1, 0.2, 0.3]},
        **{"gru0.state": [[1.5, 0.7, -0.4]], "gru0.state_bias": [0, -0.1, 0.6]},
        **{"dense0": [[-2]], "dense0.bias": [0], "dense1": [[3]], "dense1.bias": [1]},
    }
    x, h = 0.8, -0.3
    reset = 1 / (1 + math.exp(-(0.5 * x + 0.1 + 1.5 * h)))
    update = 1 / (1 + math.exp(-(-x + 0.2 + 0.7 * h - 0.1)))
    state = (1 - update) * math.tanh(2 * x + 0.3 + reset * (-0.4 * h + 0.6)) + update * h
    parameters = {name: np.array(value) for name, value in values.items()}
    output, memory = Network(dense=(1,), recurrent=(1,))(np, parameters, np.array([x]), np.array([h]))
    assert state > 0
    assert (memory[0], output[0]) == pytest.approx((state, 3 * 0.01 * -2 * state + 1))


def test_numpy_on_one_state_agrees_with_jax_on_a_batch():
    network, rng = Network(dense=(5, 4), recurrent=(6, 3)), np.random.default_rng(2)
    parameters = scrambled(network, 7, 3)
    states, memories = rng.normal(size=(4, 7)).astype("f"), rng.normal(size=(4, 9)).astype("f")
    together = network(jnp, parameters, jnp.asarray(states), jnp.asarray(memories))
    for row in range(4):
        for alone, batch in zip(network(np, parameters, states[row], memories[row]), together, strict=True):
            np.testing.assert_allclose(alone, batch[row], atol=1e-4)


def test_shared_scores_follow_their_nodes_whatever_the_order_or_number():
    network = Network(dense=(8,), per_node=True)
    parameters, rows = scrambled(network, 3, 99), np.random.default_rng(3).normal(size=(5, 3))
    scores = network(np, parameters, rows)[0]
    np.testing.assert_allclose(network(np, parameters, rows[::-1])[0], scores[::-1])
    np.testing.assert_allclose(network(np, parameters, np.tile(rows, (2, 1)))[0], np.tile(scores, 2))
