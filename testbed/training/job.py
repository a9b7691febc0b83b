"""What is to be trained, and the seeds that keep training apart from judging."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from controller.learning.agent import NetworkPolicy
from controller.strategy import Strategy
from testbed.sweep.plan import Plan, Run
from workloads.scenario import Scenario

FIRST_TRAINING_SEED = 10**9
"""Training plays scenario seeds from here up, so any smaller seed is fresh."""
SEEDS_PER_LEARNER = 10**9
VALIDATION_SEEDS = range(FIRST_TRAINING_SEED - 3, FIRST_TRAINING_SEED)
"""They choose among several learners, so that the seeds of the evaluation have no part in the choice."""


@dataclass(frozen=True)
class Job:
    plan: Plan
    """Of one policy, at one point."""
    tuning: Mapping[str, Any]
    """Settings of the learning method."""

    @property
    def strategy(self) -> Strategy:
        return next(iter(self.plan.strategies.values()))

    @property
    def policy(self) -> NetworkPolicy:
        assert isinstance(self.strategy.policy, NetworkPolicy)
        return self.strategy.policy

    def scenario(self, seed: int) -> Scenario:
        return self.plan.scenario(Run(0, seed, ""))
