"""What the learning methods share: their settings' base, Adam, and the replay of transitions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import Field

from controller.learning.network import Array, Network
from testbed.training.experience import Successor, Transitions, joined
from workloads.draws import Fraction, Positive
from workloads.sources import Settings

Tree = dict[str, Any]
"""`actor`, the parameters that decide; and `critics`, a list of those that judge."""
FORBIDDEN = -1e9
"""The score of a masked node. It is finite, so that probability × log-probability is 0 and not NaN."""


class Learned(NamedTuple):
    parameters: Tree
    targets: Tree
    """The parameters, trailing slowly."""
    optimiser: Any


def log_policy(scores: Array, mask: Array) -> Array:
    return jax.nn.log_softmax(jnp.where(mask, scores, FORBIDDEN))


def chosen(values: Array, action: Array) -> Array:
    return (values * jax.nn.one_hot(action, values.shape[-1])).sum(-1)


class Method(Settings):
    """The fields are what `--tune` may set."""

    actor_rate: Positive = 1e-4
    critic_rate: Positive = 3e-4
    discount: Fraction = 0.98
    reward_limit: Positive = 10
    """Rewards are standardised, and then cut off at this size: one starved task can cost thousands."""

    successor: ClassVar[Successor] = "committed"
    marginal: ClassVar[bool] = False

    @property
    def exploration(self) -> float | None:
        """The share of random choices, for a method that does not sample its actor."""
        return None

    def critics(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> list[Tree]:
        raise NotImplementedError

    def loss(self, actor: Network, parameters: Tree, targets: Tree, batch: Any) -> Array:
        """The actor's and the critics' losses, summed. Each has a gradient in its own parameters alone."""
        raise NotImplementedError

    def learn(
        self,
        actor: Network,
        learned: Learned,
        replay: Transitions | None,
        fresh: Transitions,
        rng: np.random.Generator,
    ) -> tuple[Learned, Transitions | None]:
        """An episode's updates. Also returns the transitions to keep."""
        raise NotImplementedError

    def start(self, actor: Network, rng: np.random.Generator, inputs: int, nodes: int) -> Learned:
        parameters = {"actor": actor.initial(rng, inputs, nodes)} | {
            "critics": self.critics(actor, rng, inputs, nodes)
        }
        return Learned(parameters, parameters, self.optimiser().init(parameters))

    def optimiser(self) -> Any:
        rates = {"actor": optax.adam(self.actor_rate), "critics": optax.adam(self.critic_rate)}
        return optax.multi_transform(rates, {name: name for name in rates})

    def updater(self, actor: Network, trail: float) -> Callable[[Learned, Any], Learned]:
        """One step of Adam on a batch, after which the targets move `trail` of the way."""
        return partial(_update, self, actor, trail)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _update(method: Method, actor: Network, trail: float, learned: Learned, batch: Any) -> Learned:
    gradient = jax.grad(method.loss, argnums=1)(actor, learned.parameters, learned.targets, batch)
    change, optimiser = method.optimiser().update(gradient, learned.optimiser)
    parameters = optax.apply_updates(learned.parameters, change)
    return Learned(parameters, optax.incremental_update(parameters, learned.targets, trail), optimiser)


class Replaying(Method):
    """A method that learns from random batches of its latest transitions."""

    replay: int = Field(default=30_000, gt=0, le=10**7)
    batch: int = Field(default=3000, gt=0, le=10**6)
    updates: int = Field(default=19, gt=0)
    """Per episode."""
    trail: Fraction = 0.005
    """τ."""

    def learn(
        self,
        actor: Network,
        learned: Learned,
        replay: Transitions | None,
        fresh: Transitions,
        rng: np.random.Generator,
    ) -> tuple[Learned, Transitions | None]:
        known = fresh if replay is None else joined([replay, fresh])
        update = self.updater(actor, self.trail)
        for rows in self._batches(len(known.action), len(fresh.action), rng):
            learned = update(learned, known.rows(rows))
        return learned, known.rows(slice(-self.replay, None))

    def _batches(self, known: int, fresh: int, rng: np.random.Generator) -> Iterator[Array]:
        """The buffer slides over the episode, as if the updates were spread through it."""
        for update in range(1, self.updates + 1):
            end = min(known, max(self.batch, known - fresh + fresh * update // self.updates))
            yield rng.integers(max(0, end - self.replay), end, self.batch)
