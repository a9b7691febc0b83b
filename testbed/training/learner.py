"""One seed's training, an episode at a time. It is the only way in to the modules that need JAX."""

import hashlib
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from controller.learning.network import Array
from controller.learning.weights import Weights, pack, unpack
from testbed.simulator import Simulation
from testbed.sweep.plan import cell
from testbed.training import ddpg, dqn, ppo, sac
from testbed.training.experience import Transitions, joined, rehearse
from testbed.training.job import FIRST_TRAINING_SEED, SEEDS_PER_LEARNER, Job
from testbed.training.method import Method
from testbed.yaml_file import Document
from workloads.errors import InputError
from workloads.scenario import Scenario

METHODS: dict[str, type[Method]] = {
    "gru-sac": sac.Sac,
    "sac": sac.Sac,
    "gru-ppo": ppo.GruPpo,
    "ppo": ppo.Ppo,
    "dqn": dqn.Dqn,
    "ojts": ddpg.Ddpg,
    "shared-ppo": ppo.SharedPpo,
}
LEAST_CHOICES = 2000
"""An episode is one run, or as many runs of a small scenario as bring this many choices."""
MOST_RUNS = 200


def method_of(job: Job) -> Method:
    tuning = dict(job.tuning)
    return Document("--tune", tuning).validate(METHODS[job.policy.command_name()], tuning)


def _digest(scenario: Scenario) -> str:
    """Changes with anything in the scenario that a simulation can notice."""
    images = [(image.name, image.stack, image.layers) for image in scenario.images.values()]
    rules = scenario.uplink, scenario.slot, scenario.horizon, scenario.cpu_sharing, scenario.radio
    digest = hashlib.sha256(repr((scenario.nodes, images, rules, scenario.time_weight)).encode())
    for task in scenario.tasks:
        digest.update(repr(task).encode())
    return digest.hexdigest()


class Learner:
    """Everything random follows from the seed and the episode's number, so resuming changes nothing."""

    def __init__(self, job: Job, seed: int, checkpoint: Path | bytes | None = None) -> None:
        self._job, self._seed, self._method = job, seed, method_of(job)
        scenario = job.scenario(FIRST_TRAINING_SEED)
        self._network, self._nodes = job.policy.network, len(scenario.nodes)
        observer = job.policy.observer(Simulation(scenario, job.strategy).dispatcher.cluster)
        inputs = observer.shape[-1]
        self._about = {"policy": job.policy.command_name(), "scenario": scenario.name, "nodes": self._nodes}
        self._identity = self._about | {
            "scenario's content": _digest(scenario),
            "node behaviour": asdict(job.strategy.behaviour),
            "tuning": self._method.model_dump(),
            "seed": seed,
        }
        self._learned = self._method.start(
            self._network, np.random.default_rng([seed, 0]), inputs, self._nodes
        )
        self._replay: Transitions | None = None
        self._shift, self._scale = np.zeros(inputs, np.float32), np.ones(inputs, np.float32)
        self._reward_centre, self._reward_spread, self._runs = 0.0, 1.0, 0
        self._curve: list[dict[str, float]] = []
        if checkpoint is None:
            self._warm_up(observer.kinds)
        else:
            self._restore(checkpoint)

    def curve(self) -> list[dict[str, float]]:
        """A row per episode: its `choices`, their tasks' mean `reward`, and its `cpu_seconds`."""
        return self._curve

    def episode(self) -> dict[str, float]:
        began, number = time.process_time(), len(self._curve) + 1
        fresh, total = self._collect(self.weights(), self._method.exploration)
        limit = self._method.reward_limit
        reward = ((fresh.reward - self._reward_centre) / self._reward_spread).clip(-limit, limit)
        rng = np.random.default_rng([self._seed, number])
        self._learned, self._replay = self._method.learn(
            self._network, self._learned, self._replay, fresh._replace(reward=reward), rng
        )
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self._learned.parameters)):
            raise InputError(
                f"training diverged in episode {number}; --tune a lower actor_rate or critic_rate"
            )
        row = {"episode": number, "choices": len(reward), "reward": total / len(reward)}
        self._curve.append(row | {"cpu_seconds": time.process_time() - began})
        return self._curve[-1]

    def weights(self) -> Weights:
        actor = {name: np.array(value) for name, value in self._learned.parameters["actor"].items()}
        how = {"seed": self._seed, "episodes": len(self._curve), "tuning": self._method.model_dump()}
        settings = {key: cell(values[0]) for key, values in self._job.plan.settings.items()}
        return Weights(actor, self._shift, self._scale, self._about | how | {"settings": settings})

    def checkpoint(self) -> bytes:
        header = {
            "identity": self._identity,
            "progress": [self._reward_centre, self._reward_spread, self._runs, self._curve],
        }
        arrays = {f"learned{at}": np.asarray(leaf) for at, leaf in enumerate(jax.tree.leaves(self._learned))}
        replay = {} if self._replay is None else self._replay._asdict()
        return pack("checkpoint", header, arrays | replay | {"shift": self._shift, "scale": self._scale})

    def _restore(self, checkpoint: Path | bytes) -> None:
        header, arrays = unpack("checkpoint", checkpoint)
        stored: dict[str, Any] = header.get("identity", {})
        if changed := [key for key, value in self._identity.items() if stored.get(key) != value]:
            raise InputError(
                f"the checkpoint differs from this training in its {changed[0]}; "
                "repeat the earlier command with --resume, or start afresh with --force"
            )
        self._reward_centre, self._reward_spread, self._runs, self._curve = header["progress"]
        self._shift, self._scale = arrays["shift"], arrays["scale"]
        leaves, structure = jax.tree.flatten(self._learned)
        self._learned = jax.tree.unflatten(structure, [arrays[f"learned{at}"] for at in range(len(leaves))])
        if "state" in arrays:
            self._replay = Transitions(*(arrays[name] for name in Transitions._fields))

    def _warm_up(self, kinds: Array) -> None:
        """Plays at random, to find the usual sizes of observations and of rewards."""
        seen, _ = self._collect(self.weights(), epsilon=1.0)
        if kinds is not None:
            for kind in np.unique(kinds):
                values = seen.state[:, kinds == kind].astype(float)
                # A number that hardly varied here must not be magnified where it does.
                spread = max(values.std(), 0.1 * abs(values.mean()))
                self._shift[kinds == kind], self._scale[kinds == kind] = values.mean(), spread and 1 / spread
        self._reward_centre = float(np.median(seen.reward))
        self._reward_spread = float(np.abs(seen.reward - self._reward_centre).mean()) or 1.0

    def _collect(self, weights: Weights, epsilon: float | None) -> tuple[Transitions, float]:
        job, method, total = self._job, self._method, 0.0
        parts: list[Transitions] = []
        for _ in range(MOST_RUNS):
            scenario = job.scenario(FIRST_TRAINING_SEED + self._seed * SEEDS_PER_LEARNER + self._runs)
            if len(scenario.nodes) != self._nodes:
                raise InputError(
                    "the number of nodes changes with the seed; give the nodes a seed of their own"
                )
            self._runs += 1
            part, earned = rehearse(
                scenario, job.strategy, weights, method.successor, epsilon, method.marginal
            )
            if part is not None:
                parts.append(part)
                total += earned
            if not parts or sum(len(part.action) for part in parts) >= LEAST_CHOICES:
                break
        if not parts:
            raise InputError("no task of the scenario was ever placed; `testbed simulate` says why")
        return joined(parts), total
