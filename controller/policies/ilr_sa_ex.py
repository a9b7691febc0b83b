from collections.abc import Sequence

from controller.policies._sequencing import sequence
from controller.policies.ilr_sa import IlrSa
from workloads.model import Task


class IlrSaEx(IlrSa):
    """ILR-SA with a quicker ordering phase, which groups n tasks by n^(2/3) and then by n^(1/3)."""

    def arrange(self, tasks: Sequence[Task]) -> Sequence[Task]:
        return sequence(tasks, [cube_root(len(tasks) ** 2), cube_root(len(tasks))])


def cube_root(number: int) -> int:
    """Rounded down, exactly: in floating point 1000 ** (1 / 3) is below 10."""
    root: int = round(number ** (1 / 3))
    return root if root**3 <= number else root - 1
