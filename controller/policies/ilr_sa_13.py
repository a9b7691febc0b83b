from collections.abc import Sequence

from controller.policies.ilr_sa import IlrSa
from workloads.model import Task


class IlrSa13(IlrSa):
    """ILR-SA without its ordering phase: each queue stays in the order placed."""

    def arrange(self, tasks: Sequence[Task]) -> Sequence[Task]:
        return tasks
