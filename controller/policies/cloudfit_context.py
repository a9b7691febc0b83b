from dataclasses import dataclass, replace

from controller.self_scheduling import SelfScheduling
from node_agent.peer import Rules


@dataclass
class CloudfitContext(SelfScheduling):
    """As cloudfit, but a node starts nothing while its load average is too high."""

    max_load: float = 1.0
    """Of the one-minute load average, per core."""

    def rules(self) -> Rules:
        return replace(super().rules(), max_load=self.max_load)
