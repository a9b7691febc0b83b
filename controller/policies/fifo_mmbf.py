from collections.abc import Sequence

import numpy as np

from controller.policies._configurations import ConfigurationPolicy, Counts, Vector
from controller.policies._room import Floats


def margins(left: Floats, capacity: Vector) -> Floats:
    """The paper's Δ of each configuration: the least share of any resource that stays free."""
    whole = np.array(capacity)
    least: Floats = (left[:, whole > 0] / whole[whole > 0]).min(axis=1)
    return least.round(12)


class FifoMmbf(ConfigurationPolicy):
    """Min-min best fit: starts the mix of jobs that leaves least of some resource; oldest of a type first."""

    def best(self, counts: Counts, left: Floats, waiting: Sequence[int], capacity: Vector) -> int:
        return int(margins(left, capacity).argmin())

    def greedy_rank(self, waiting: int, share: float) -> float:
        return -share
