"""A look at the pool from outside any run."""

import time
import uuid
from collections.abc import Callable, Mapping

from controller.real.switchboard import Switchboard
from node_agent.messages import Status
from node_agent.mqtt import Broker

SURVEY_SECONDS = 5


def survey(
    broker: Broker, enough: Callable[[Mapping[str, Status]], bool] = bool, seconds: float = SURVEY_SECONDS
) -> dict[str, Status]:
    """Each member's announcement, by `<role>/<id>`, once they are `enough` or the time is up."""
    with Switchboard(broker, uuid.uuid4().hex) as board:
        deadline = time.monotonic() + seconds
        while not enough(board.statuses) and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.02)  # retained announcements come in one burst
        return board.statuses


def agents_of(members: Mapping[str, Status]) -> dict[str, Status]:
    """By id, which in a lab is the host's name."""
    return {m.removeprefix("node/"): status for m, status in members.items() if m.startswith("node/")}
