from dataclasses import replace

from controller.self_scheduling import SelfScheduling
from node_agent.peer import Rules


class CloudfitLocality(SelfScheduling):
    """As cloudfit, but a node first takes the tasks whose data objects it holds."""

    def rules(self) -> Rules:
        return replace(super().rules(), locality=True)
