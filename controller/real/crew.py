"""The agents and the sender that one run holds: claiming them, asking them, and letting them go."""

import queue
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from controller.real.switchboard import Gone, Switchboard
from node_agent.messages import PROTOCOL, Claim, Claimed, Down, Failed, Release, Status, Up
from workloads.errors import PlatformError
from workloads.model import Node

LEASE_SECONDS = 15
CLAIM_SECONDS = 60
"""How long a run waits for enough agents to come up or come free."""
RELEASE_SECONDS = 15
CLOCK_READINGS = 8
_POLL_SECONDS = 0.02

M = TypeVar("M")


class Interrupted(Exception):
    """The user has asked the run to stop."""


class Crew:
    def __init__(self, switchboard: Switchboard, interrupt: threading.Event) -> None:
        self.switchboard, self._interrupt = switchboard, interrupt
        self.sender = ""
        self.agents: list[str] = []
        """By node index."""
        self.addresses: list[str] = []
        self._held: set[str] = set()
        self._put_aside: deque[tuple[str, Down | Up | Gone]] = deque()

    def receive(self, timeout: float) -> tuple[str, Down | Up | Gone] | None:
        """The next message that was no answer to a request."""
        return self._put_aside.popleft() if self._put_aside else self._next(timeout)

    def ask(self, requests: Mapping[str, Down], answer: type[M]) -> dict[str, M]:
        """Sends each member its request, and waits until each has answered, failed or been lost."""
        for member, request in requests.items():
            self.switchboard.send(member, request)
        answers: dict[str, M] = {}
        while len(answers) < len(requests):
            if (delivery := self._next(0.1)) is None:
                continue
            member, message = delivery
            if member in requests and isinstance(message, Failed | Gone):
                raise PlatformError(f"{member}: {message.reason}")
            if member in requests and isinstance(message, answer):
                answers[member] = message
            else:
                self._put_aside.append(delivery)
        return answers

    def claim(self, nodes: Sequence[Node]) -> None:
        """Takes an agent per node, all or none, so that two runs never each hold half of their needs."""
        count = len(nodes)
        deadline, board = time.monotonic() + CLAIM_SECONDS, self.switchboard
        self._wait(lambda: bool(self._members("sender")), deadline, self._why_no_sender)
        self.sender = _same_release(self._members("sender"))[0]
        self._wait(lambda: len(self._free()) >= count, deadline, lambda: self._why_too_few(count))
        self.agents = self._free()[:count]
        self._held = {self.sender, *self.agents}
        for member in self._held:
            board.send(member, Claim(LEASE_SECONDS))
        answers: dict[str, Claimed] = {}
        while len(answers) < len(self._held):
            if any(board.statuses.get(agent, Status()).run not in (None, board.run) for agent in self.agents):
                raise Outbid
            if delivery := self._next(_POLL_SECONDS):
                member, message = delivery
                if not isinstance(message, Claimed):
                    raise PlatformError(
                        f"{member} could not be claimed: {getattr(message, 'reason', message)}"
                    )
                answers[member] = message
        self.addresses = [answers[agent].address for agent in self.agents]
        if len(set(self.addresses)) < count:
            raise PlatformError("Two nodes share an address, so their links cannot be told apart.")

    def read_clocks(self) -> None:
        """One agent at a time, since a queue of pings would only lengthen the round trips."""
        for _ in range(max(2, min(CLOCK_READINGS, 200 // len(self.agents)))):
            for agent in self.agents:
                self.switchboard.ping(agent)
                time.sleep(0.002)

    def dismiss(self, member: str) -> None:
        """Lets a lost member go, without waiting for it."""
        self._held.discard(member)
        self.switchboard.send(member, Release())

    def release(self) -> None:
        """Waits until the members have cleaned up, but not for ever: their leases lapse anyway."""
        board = self.switchboard
        for member in self._held:
            board.send(member, Release())
        deadline = time.monotonic() + RELEASE_SECONDS
        while self._held and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self._held = {m for m in self._held if board.statuses.get(m, Status()).run == board.run}

    def _next(self, timeout: float) -> tuple[str, Down | Up | Gone] | None:
        if self._interrupt.is_set():
            raise Interrupted
        try:
            return self.switchboard.inbox.get(timeout=max(timeout, 0))
        except queue.Empty:
            return None

    def _wait(self, met: Callable[[], bool], deadline: float, why_not: Callable[[], str]) -> None:
        while not met():
            if time.monotonic() > deadline:
                raise PlatformError(why_not())
            if self._interrupt.wait(_POLL_SECONDS):
                raise Interrupted

    def _members(self, role: str) -> dict[str, Status]:
        return {m: status for m, status in sorted(self.switchboard.statuses.items()) if m.startswith(role)}

    def _free(self) -> list[str]:
        agents = self._members("node")
        for member, status in agents.items():
            if status.problems:
                raise PlatformError(f"{member} cannot run tasks: {'; '.join(status.problems)}")
        return _same_release({member: status for member, status in agents.items() if status.state == "free"})

    def _why_no_sender(self) -> str:
        connection = self.switchboard.connection
        if not connection.up:
            return f"The broker cannot be reached: {connection.last_error}. Run `testbed doctor`."
        return "The registry's shaper has not announced itself. Run `testbed down` and try again."

    def _why_too_few(self, count: int) -> str:
        pool, free = len(self._members("node")), len(self._free())
        return (
            f"The scenario needs {count} nodes, but {free} of the pool's {pool} were free after "
            f"{CLAIM_SECONDS} s. Enlarge the pool (`testbed up --nodes N`), or wait for the other run."
        )


class Outbid(Exception):
    """Another run was quicker to claim one of the agents. Release the rest, pause, and claim again."""

    def pause(self) -> None:
        time.sleep(random.uniform(0.05, 0.5))


def _same_release(members: Mapping[str, Status]) -> list[str]:
    for member, status in members.items():
        if status.protocol != PROTOCOL:
            raise PlatformError(
                f"{member} runs edge-testbed {status.version} (protocol {status.protocol}), and this is "
                f"protocol {PROTOCOL}. Install one release everywhere."
            )
    return list(members)
