"""Plays a policy in the simulator, and turns its choices into transitions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from controller.learning.agent import NetworkPolicy, Step
from controller.learning.network import Array
from controller.learning.weights import Weights
from controller.strategy import Strategy
from testbed.metrics.offloading import seconds_taken
from testbed.outcomes import Outcomes
from testbed.rewards import default_reward
from testbed.simulation import as_stored
from testbed.simulator import Simulation, collector_paused
from workloads.scenario import Scenario

BAD_PICK = -1.0
"""OJTS's reward for a node that cannot take the task."""

Successor = Literal["committed", "next"]
"""What follows a state: the same task seen again once its decision is committed, or the next task."""


class Transitions(NamedTuple):
    """Arrays with a row per choice."""

    state: Array
    memory: Array
    mask: Array
    action: Array
    reward: Array
    next_state: Array
    next_mask: Array
    goes_on: Array
    """0 where nothing follows, else 1."""

    def rows(self, index: Array) -> "Transitions":
        return Transitions(*(column[index] for column in self))


def joined(parts: Sequence[Transitions]) -> Transitions:
    return parts[0] if len(parts) == 1 else Transitions(*map(np.concatenate, zip(*parts, strict=True)))


def rehearse(
    scenario: Scenario,
    strategy: Strategy,
    weights: Weights,
    successor: Successor,
    epsilon: float | None = None,
    marginal: bool = False,
) -> tuple[Transitions | None, float]:
    """One run: its transitions, if it had any choice, and the sum of their tasks' rewards.

    A choice earns the reward that its task came to in the end. With `marginal`, see `_marginal_seconds`.
    """
    assert isinstance(strategy.policy, NetworkPolicy)
    strategy = replace(strategy, policy=strategy.policy.rehearsal(weights, epsilon))
    scenario = as_stored(scenario, strategy)
    simulation = Simulation(scenario, strategy)
    with collector_paused():
        steps, committed, last_decision = _play(simulation, successor == "committed")
        if not steps:
            return None, 0.0
        outcomes = Outcomes(scenario, simulation.log)
        rewards, total = _rewards(steps, outcomes, marginal)
        state, mask = np.array([step.state for step in steps]), _masks(steps, len(scenario.nodes))
    goes_on = np.ones(len(steps), np.float32)
    if successor == "committed":
        # As in the authors' code, every node counts in the value of what follows: those that the commit
        # has filled are free again by the next slot.
        next_state, next_mask = weights.standardise(np.array(committed)), np.ones_like(mask)
        goes_on[last_decision:] = 0
    else:
        next_state, next_mask = np.roll(state, -1, 0), np.roll(mask, -1, 0)
        goes_on[-1] = 0
    memory, action = np.array([step.memory for step in steps]), np.array([step.action for step in steps])
    reward = np.array(rewards, np.float32)
    return Transitions(state, memory, mask, action, reward, next_state, next_mask, goes_on), total


def _play(simulation: Simulation, look_again: bool) -> tuple[list[Step], list[Array], int]:
    """The choices; each one's task as seen after the commit; and where the last decision's choices begin."""
    dispatcher, cluster = simulation.dispatcher, simulation.dispatcher.cluster
    policy = dispatcher.policy
    assert isinstance(policy, NetworkPolicy)
    steps, observer, last_decision = policy.rehearsed(), policy.observing(cluster), 0
    committed: list[Array] = []
    for request in simulation.requests():
        before = len(steps)
        batches = dispatcher.decide(request)
        if len(steps) > before:
            last_decision = before
            if look_again:
                observer.refresh([cluster.nodes[index] for index, _ in batches])
                committed += [observer.observe(step.task) for step in steps[before:]]
        simulation.send(batches)
    return steps, committed, last_decision


def _masks(steps: Sequence[Step], nodes: int) -> Array:
    mask = np.zeros((len(steps), nodes), np.bool_)
    rows = np.repeat(np.arange(len(steps)), [len(step.nodes) for step in steps])
    mask[rows, [node.index for step in steps for node in step.nodes]] = True
    return mask


def _rewards(steps: Sequence[Step], outcomes: Outcomes, marginal: bool) -> tuple[list[float], float]:
    scenario = outcomes.scenario
    reward, nodes = default_reward(scenario), {node.name: node for node in scenario.nodes}
    numbers = {task.name: at for at, task in enumerate(scenario.tasks)}
    places = [numbers[step.task.name] for step in steps]
    seconds = [seconds_taken(outcomes, at) for at in places]
    credited = _marginal_seconds(places, seconds, outcomes) if marginal else seconds
    rewards, total = [], 0.0
    for step, at, taken, charged in zip(steps, places, seconds, credited, strict=True):
        picked = scenario.nodes[step.action]
        node = nodes[outcomes.node[at] or picked.name]
        total += (earned := reward(step.task, node, taken))
        if node is not picked:
            earned = BAD_PICK
        elif marginal and step.task.service is None:
            # No choice changes a deadline, so its part of the reward is only noise.
            earned = reward(step.task, node, charged + (step.task.deadline or 0.0))
        rewards.append(earned)
    return rewards, total


def _marginal_seconds(places: Sequence[int], seconds: Sequence[float], outcomes: Outcomes) -> list[float]:
    """Charges each task for the delay that it caused to those placed before it. The sum stays the same.

    U tasks that split a node's CPU each burn U times as long as alone. A return counts only later rewards,
    so without this, the last to join would never learn what it cost the others.
    """
    charged, scenario = list(seconds), outcomes.scenario
    if scenario.cpu_sharing == "quota":
        return charged
    groups = defaultdict(list)
    for step, at in enumerate(places):
        if outcomes.status[at] == "done":
            groups[outcomes.node[at], outcomes.dispatched[at]].append((step, at))
    for group in groups.values():
        earlier = 0.0
        for position, (step, at) in enumerate(group, 1):
            burn = 0.0 if scenario.tasks[at].work is None else outcomes.end[at] - outcomes.start[at]
            alone = (burn + (outcomes.input_seconds[at] if scenario.radio else 0.0)) / len(group)
            charged[step] += earlier - alone * (len(group) - position)
            earlier += alone
    return charged
