"""From an agent, which turns an observation into a node's index, to a policy."""

import copy
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from controller.learning.network import Array, Network
from controller.learning.observers import NodeObserver, Observation, Observer
from controller.learning.weights import SHIPPED, Weights
from controller.policy import Completion, Decision, Policy
from workloads.errors import InputError
from workloads.model import Task


def action_mask(nodes: Iterable[NodeView], cluster: Cluster) -> NDArray[np.bool_]:
    mask = np.zeros(len(cluster.nodes), np.bool_)
    mask[[node.index for node in nodes]] = True
    return mask


class AgentPolicy(Policy):
    """Override `act`. It is asked just what `testbed.Environment` asks, on either clock."""

    observer: ClassVar[type[Observer]] = NodeObserver
    weights: str | None = None
    """The file that `--weights` names."""

    def act(self, observation: Observation, mask: NDArray[np.bool_]) -> int:
        """The index of a node that the mask allows."""
        raise NotImplementedError

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterable[Decision]:
        if not ready:
            return
        observer = self.observing(cluster)
        observer.begin(len(ready))
        for task in ready:
            nodes = cluster.capable(task)
            node = self.pick(task, nodes, observer) if nodes else None
            yield task, node
            observer.placed(node)

    def observing(self, cluster: Cluster) -> Observer:
        """This run's observer."""
        if not hasattr(self, "_observer"):
            self._observer = self.observer(cluster)
        return self._observer

    def pick(self, task: Task, nodes: Sequence[NodeView], observer: Observer) -> NodeView:
        mask = action_mask(nodes, observer.cluster)
        index = int(self.act(observer.observe(task), mask))
        if not (0 <= index < len(mask) and mask[index]):
            raise InputError(f'act() chose node {index} for task "{task.name}", which the mask forbids')
        return observer.cluster.nodes[index]


class Step(NamedTuple):
    """One choice, as a trainer needs it."""

    task: Task
    state: Array
    memory: Array
    nodes: Sequence[NodeView]
    action: int


class NetworkPolicy(AgentPolicy):
    """A built-in learned policy: a network scores the nodes, from weights that `testbed train` made.

    `weights` is a file, or the name of a bundled scenario that has weights. By default it is the name of
    the scenario being run.
    """

    network: ClassVar[Network]
    sample: bool = True
    """Draw the node from the softmax of the scores, or else take the best."""

    _weights: Weights
    _steps: list[Step] | None = None
    _epsilon = 0.0

    @classmethod
    def command_name(cls) -> str:
        built_in = next(base for base in cls.__mro__ if base.__module__.startswith("controller.policies."))
        return built_in.__module__.rpartition(".")[2].replace("_", "-")

    def rehearsal(self, weights: Weights, epsilon: float | None) -> Self:
        """A copy for training. It samples, or takes the best node but a random one `epsilon` of the time."""
        twin = copy.copy(self)
        twin._weights, twin._steps, twin.sample, twin._epsilon = weights, [], epsilon is None, epsilon or 0.0
        return twin

    def rehearsed(self) -> list[Step]:
        """A rehearsal's choices so far."""
        assert self._steps is not None
        return self._steps

    def setup(self, cluster: Cluster) -> None:
        if self._steps is None:
            self._weights = self._load(cluster)
        self._memory, self._remembers = self.network.blank_memory(), -math.inf

    def pick(self, task: Task, nodes: Sequence[NodeView], observer: Observer) -> NodeView:
        if (now := observer.cluster.now) != self._remembers:
            self._memory, self._remembers = self.network.blank_memory(), now
        state, memory = self._weights.standardise(observer.observe(task)), self._memory
        output, self._memory = self.network(np, self._weights.parameters, state, memory)
        every = output.tolist()
        scores = [every[node.index] for node in nodes]
        best = max(scores)
        if self.sample:
            (node,) = self.rng.choices(nodes, [math.exp(score - best) for score in scores])
        elif self._epsilon and self.rng.random() < self._epsilon:
            node = self.rng.choice(nodes)
        else:
            node = nodes[scores.index(best)]
        if self._steps is not None:
            self._steps.append(Step(task, state, memory, nodes, node.index))
        return node

    def _load(self, cluster: Cluster) -> Weights:
        name, count = self.command_name(), len(cluster.nodes)
        remedy = (
            f"make some with `testbed train SCENARIO --policy {name} --out FILE` "
            "(and any --set of this run), then pass --weights FILE"
        )
        suffix = f".{name}.npz"
        shipped = {path.name.removesuffix(suffix): path for path in sorted(SHIPPED.glob(f"*{suffix}"))}
        if self.weights is None and cluster.scenario_name not in shipped:
            if self.network.per_node and shipped:
                remedy += (
                    f"; or borrow those of {' or '.join(shipped)}: --policy {name},weights={min(shipped)}"
                )
            raise InputError(f'no weights ship for scenario "{cluster.scenario_name}"; {remedy}')
        wanted = cluster.scenario_name if self.weights is None else str(self.weights)
        weights = Weights.load(shipped.get(wanted) or Path(wanted))
        source = f"the weights that ship for {wanted}" if wanted in shipped else f"the weights in {wanted}"
        if (owner := weights.about.get("policy")) != name:
            raise InputError(f"{source} are for policy {owner}; {remedy}")
        if not self.network.per_node and (trained := weights.about.get("nodes")) != count:
            raise InputError(f"{source} are for {trained} nodes, not {count}; {remedy}")
        inputs = self.observing(cluster).shape[-1]
        expected = self.network.shapes(inputs, count) | {"shift": (inputs,), "scale": (inputs,)}
        arrays = {**weights.parameters, "shift": weights.shift, "scale": weights.scale}
        if {key: array.shape for key, array in arrays.items()} != expected:
            raise InputError(f"{source} do not fit this policy's network; {remedy}")
        return weights
