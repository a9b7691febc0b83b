"""What one task is worth to a learner, in any scenario."""

from collections.abc import Callable

from controller.utility import request_utility
from testbed.metrics import offloading
from workloads.model import Node, Task
from workloads.scenario import Scenario

Reward = Callable[[Task, Node, float], float]
"""From a task, its node, and the seconds from its arrival to its end."""

BATCH_REWARD = 0.1
"""What OJTS's paper pays for placing a task that is not a request."""


def default_reward(scenario: Scenario) -> Reward:
    """OJTS's where services have targets; GRU-SAC's where tasks have deadlines; else minus the time."""

    def served(task: Task, node: Node, seconds: float) -> float:
        target = task.service and (task.deadline or task.service.target)
        return request_utility(seconds, target) if target else BATCH_REWARD

    def offloaded(task: Task, node: Node, seconds: float) -> float:
        return offloading.reward(scenario, task, seconds, offloading.energy(scenario, task, node))

    if any(service.target for node in scenario.nodes for service in node.services):
        return served
    return offloaded if offloading.applies(scenario) else lambda task, node, seconds: -seconds
