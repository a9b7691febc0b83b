"""Proximal policy optimisation, with generalised advantage estimates."""

from types import ModuleType
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from pydantic import Field
from scipy.special import log_softmax

from controller.learning.network import Array, Network
from testbed.training.experience import Successor, Transitions
from testbed.training.method import FORBIDDEN, Learned, Method, Tree, chosen, log_policy
from workloads.draws import Fraction, Number, Positive


def advantages(errors: Array, goes_on: Array, decay: float) -> Array:
    """Each temporal-difference error, plus the decaying sum of those after it in its run."""
    sums, total = [], 0.0
    for error, on in zip(errors[::-1].tolist(), goes_on[::-1].tolist(), strict=True):
        total = error + decay * on * total
        sums.append(total)
    return np.array(sums[::-1], np.float32)


def _critic(actor: Network) -> Network:
    return actor if actor.per_node else Network(dense=(64, 16))


def _value(xp: ModuleType, actor: Network, critic: Tree, state: Array) -> Array:
    return _critic(actor)(xp, critic, state)[0].mean(-1)


class Ppo(Method):
    clip: Positive = 0.2
    gae: Fraction = 0.95
    epochs: int = Field(default=5, gt=0)
    batch: int = Field(default=1000, gt=0, le=10**6)
    entropy: Number = 0
    """The weight of a bonus for keeping choices open."""

    def critics(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> list[Tree]:
        return [_critic(actor).initial(rng, inputs, 1)]

    def loss(self, actor: Network, parameters: Tree, targets: Tree, batch: tuple[Array, ...]) -> Array:
        state, memory, mask, action, before, advantage, returns = batch
        log_probabilities = log_policy(actor(jnp, parameters["actor"], state, memory)[0], mask)
        ratio = jnp.exp(chosen(log_probabilities, action) - before)
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * advantage)
        entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(-1)
        error = _value(jnp, actor, parameters["critics"][0], state) - returns
        return (error**2 - gain - self.entropy * entropy).mean()

    def learn(
        self,
        actor: Network,
        learned: Learned,
        replay: Transitions | None,
        fresh: Transitions,
        rng: np.random.Generator,
    ) -> tuple[Learned, None]:
        # In numpy, since JAX would compile again for each episode's length.
        deciding, critic = (
            {name: np.asarray(value) for name, value in part.items()}
            for part in (learned.parameters["actor"], learned.parameters["critics"][0])
        )
        value, following = (_value(np, actor, critic, state) for state in (fresh.state, fresh.next_state))
        errors = fresh.reward + self.discount * fresh.goes_on * following - value
        advantage = advantages(errors, fresh.goes_on, self.discount * self.gae)
        scores = np.where(fresh.mask, actor(np, deciding, fresh.state, fresh.memory)[0], FORBIDDEN)
        before = log_softmax(scores, -1)[np.arange(len(scores)), fresh.action]
        standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        columns = fresh.state, fresh.memory, fresh.mask, fresh.action, before, standard, advantage + value
        update, batches = self.updater(actor, 0.0), max(1, len(scores) // self.batch)
        for _ in range(self.epochs):
            for rows in np.resize(rng.permutation(len(scores)), (batches, self.batch)):
                learned = update(learned, tuple(column[rows] for column in columns))
        return learned, None


class GruPpo(Ppo):
    batch: int = Field(default=2000, gt=0, le=10**6)


class SharedPpo(Ppo):
    """Ours. A choice pays for the delay that it causes to others, and the next task follows it."""

    actor_rate: Positive = 2e-3
    critic_rate: Positive = 2e-3
    discount: Fraction = 0.97
    gae: Fraction = 0.8
    epochs: int = Field(default=3, gt=0)
    batch: int = Field(default=500, gt=0, le=10**6)
    entropy: Number = 0.01
    reward_limit: Positive = 30

    successor: ClassVar[Successor] = "next"
    marginal: ClassVar[bool] = True
