"""Discrete soft actor-critic, with twin critics and a fixed temperature."""

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from controller.learning.network import Array, Network
from testbed.training.experience import Transitions
from testbed.training.method import Replaying, Tree, chosen, log_policy
from workloads.draws import Number

CRITIC = Network(dense=(64, 16))


def soft_value(log_probabilities: Array, values: Array, temperature: float) -> Array:
    """Σ π (Q − temperature · ln π)."""
    return (jnp.exp(log_probabilities) * (values - temperature * log_probabilities)).sum(-1)


class Sac(Replaying):
    temperature: Number = 0.01

    def critics(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> list[Tree]:
        return [CRITIC.initial(rng, inputs, nodes) for _ in range(2)]

    def target(
        self, actor: Network, parameters: Tree, targets: Tree, batch: Transitions, memory: Array
    ) -> Array:
        """r + γ Σ π(a|s′) (min Q′ − temperature · ln π). `memory` is the actor's after the batch's states."""
        scores, _ = actor(jnp, parameters["actor"], batch.next_state, memory)
        values = jnp.minimum(*(CRITIC(jnp, critic, batch.next_state)[0] for critic in targets["critics"]))
        following = soft_value(log_policy(scores, batch.next_mask), values, self.temperature)
        return batch.reward + self.discount * batch.goes_on * following

    def loss(self, actor: Network, parameters: Tree, targets: Tree, batch: Transitions) -> Array:
        scores, memory = actor(jnp, parameters["actor"], batch.state, batch.memory)
        target = stop_gradient(self.target(actor, parameters, targets, batch, memory))
        values = [CRITIC(jnp, critic, batch.state)[0] for critic in parameters["critics"]]
        critics_loss = sum(((chosen(value, batch.action) - target) ** 2).mean() for value in values)
        least = stop_gradient(jnp.minimum(*values))
        return critics_loss - soft_value(log_policy(scores, batch.mask), least, self.temperature).mean()
