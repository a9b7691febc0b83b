"""The latest that the broker has said of each agent and each run."""

import msgspec

from node_agent.messages import Progress, Status

TOPICS = ("node/+/status", "run/+/progress")


class Board:
    """One thread writes. The dictionaries are replaced, never changed, so that any other may read."""

    def __init__(self) -> None:
        self.agents: dict[str, Status] = {}
        self.runs: dict[str, Progress] = {}

    def clear(self) -> None:
        """For a new connection, on which the broker repeats all that still holds."""
        self.agents, self.runs = {}, {}

    def receive(self, topic: str, payload: bytes) -> None:
        kind, name, _ = topic.split("/")
        try:
            if kind == "node":
                self.agents = self.agents | {name: msgspec.json.decode(payload, type=Status)}
            else:
                self.runs = self.runs | {name: msgspec.json.decode(payload, type=Progress)}
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            # An empty payload is a goodbye. After an unreadable one, what we knew is stale too.
            if kind == "node":
                self.agents = {key: status for key, status in self.agents.items() if key != name}
            else:
                self.runs = {key: progress for key, progress in self.runs.items() if key != name}
