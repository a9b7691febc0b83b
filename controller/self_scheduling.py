"""The base of policies under which the nodes choose their own tasks, and the controller only records."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from controller.cluster import Cluster
from controller.policy import Completion, Decision, Policy
from node_agent.peer import Charter, Rules
from workloads.errors import InputError
from workloads.limits import MAX_SHARED_TASKS
from workloads.model import Task
from workloads.scenario import Scenario


@dataclass
class SelfScheduling(Policy):
    """Only settings reach the nodes, never code."""

    speculation: bool = True
    delay: float = 10.0
    """The age from which a task on another node is a straggler, as in the authors' code."""

    def rules(self) -> Rules:
        return Rules(self.delay if self.speculation else None)

    def charter(self, scenario: Scenario) -> Charter:
        rules, names = self.rules(), tuple(node.name for node in scenario.nodes)
        if not 0 <= self.delay < math.inf:
            raise InputError(f"delay is {self.delay}; give 0 or more seconds")
        if rules.max_load is not None and not 0 < rules.max_load < math.inf:
            raise InputError(f"max_load is {rules.max_load}; give more than 0")
        if len(names) * len(scenario.tasks) > MAX_SHARED_TASKS:
            raise InputError(
                f"each of {len(names):,} nodes would keep all {len(scenario.tasks):,} tasks, and the limit "
                f"is {MAX_SHARED_TASKS:,} together; use fewer nodes or tasks"
            )
        return Charter(rules, names, scenario.sharing, scenario.seed, scenario.lost_after)

    def decide(
        self, ready: Sequence[Task], ended: Sequence[Completion], cluster: Cluster
    ) -> Iterable[Decision]:
        raise InputError(
            "its nodes choose for themselves, so it has no decisions to make; simulate or run it"
        )
