"""OJTS's form of DDPG: the action is the actor's softmax, and a stored one is its pick, one-hot."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from pydantic import Field

from controller.learning.network import Array, Network
from testbed.training.experience import Successor, Transitions
from testbed.training.method import Replaying, Tree
from workloads.draws import Fraction, Positive

# The critic: state → 16, append the action, → 4 → 1.
ENCODER, JUDGE = Network(dense=()), Network(dense=(4,), leak=0.0)
ENCODED = 16


def value(critic: list[Tree], state: Array, action: Array) -> Array:
    encoded = jax.nn.relu(ENCODER(jnp, critic[0], state)[0])
    return JUDGE(jnp, critic[1], jnp.concatenate([encoded, action], -1))[0][..., 0]


class Ddpg(Replaying):
    actor_rate: Positive = 1e-3
    critic_rate: Positive = 1e-3
    discount: Fraction = 0.99
    replay: int = Field(default=10_000, gt=0, le=10**7)
    batch: int = Field(default=64, gt=0, le=10**6)
    updates: int = Field(default=1800, gt=0)
    """One for each second of the paper's episode."""
    trail: Fraction = 0.01

    successor: ClassVar[Successor] = "next"

    def critics(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> list[Tree]:
        return [ENCODER.initial(rng, inputs, ENCODED), JUDGE.initial(rng, ENCODED + nodes, 1)]

    def loss(self, actor: Network, parameters: Tree, targets: Tree, batch: Transitions) -> Array:
        def act(tree: Tree, state: Array) -> Array:
            return jax.nn.softmax(actor(jnp, tree["actor"], state)[0])

        following = value(targets["critics"], batch.next_state, act(targets, batch.next_state))
        target = batch.reward + self.discount * batch.goes_on * following
        picked = jax.nn.one_hot(batch.action, batch.mask.shape[-1])
        critic_loss = ((value(parameters["critics"], batch.state, picked) - target) ** 2).mean()
        judge = stop_gradient(parameters["critics"])
        return critic_loss - value(judge, batch.state, act(parameters, batch.state)).mean()
