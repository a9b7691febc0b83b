"""Deep Q-learning. The policy's own network holds the values, so there is no critic."""

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from controller.learning.network import Array, Network
from testbed.training.experience import Transitions
from testbed.training.method import FORBIDDEN, Replaying, Tree, chosen
from workloads.draws import Fraction


class Dqn(Replaying):
    replay: int = Field(default=20_000, gt=0, le=10**7)
    epsilon: Fraction = 0.01

    @property
    def exploration(self) -> float:
        return self.epsilon

    def critics(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> list[Tree]:
        return []

    def loss(self, actor: Network, parameters: Tree, targets: Tree, batch: Transitions) -> Array:
        following = jnp.where(batch.next_mask, actor(jnp, targets["actor"], batch.next_state)[0], FORBIDDEN)
        target = batch.reward + self.discount * batch.goes_on * following.max(-1)
        values, _ = actor(jnp, parameters["actor"], batch.state)
        return ((chosen(values, batch.action) - target) ** 2).mean()
