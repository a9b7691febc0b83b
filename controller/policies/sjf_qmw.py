from collections.abc import Sequence

import numpy as np

from controller.policies._configurations import ConfigurationPolicy, Counts, Vector
from controller.policies._room import Floats


class SjfQmw(ConfigurationPolicy):
    """Queue-length MaxWeight: starts the mix of jobs whose queues are longest; shortest of a type first."""

    _shortest_first = True

    def best(self, counts: Counts, left: Floats, waiting: Sequence[int], capacity: Vector) -> int:
        """Maximises Σ Q·N. The running jobs add the same to every configuration, so they are left out."""
        return int((counts @ np.array(waiting)).argmax())

    def greedy_rank(self, waiting: int, share: float) -> float:
        return share / waiting
