"""The agents and the sender that one run holds: claiming them, asking them, and letting them go."""

import queue
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from controller.real.binding import Unbound, bind
from controller.real.switchboard import Gone, Switchboard
from node_agent.messages import PROTOCOL, Claim, Claimed, Down, Failed, Release, Status, Up
from workloads.errors import PlatformError
from workloads.model import Node

LEASE_SECONDS = 15
CLAIM_SECONDS = 60
"""How long a run waits for enough agents to come up or come free."""
ANSWER_SECONDS = 120
RELEASE_SECONDS = 15
CLOCK_READINGS = 8
_POLL_SECONDS = 0.02
_ANNOUNCEMENT_SECONDS = 1
"""By then, every agent that is up has been heard of."""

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

    def ask(
        self, requests: Mapping[str, Down], answer: type[M], patience: float = ANSWER_SECONDS
    ) -> dict[str, M]:
        """Sends each member its request, and waits until each has answered, failed or been lost."""
        for member, request in requests.items():
            self.switchboard.send(member, request)
        answers: dict[str, M] = {}
        deadline = time.monotonic() + patience
        while len(answers) < len(requests):
            if time.monotonic() > deadline:
                silent = next(member for member in requests if member not in answers)
                raise PlatformError(f"{silent} did not answer within {patience:g} s. Run `testbed doctor`.")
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
        began = time.monotonic()
        self._wait(lambda: bool(self._members("sender")), began + CLAIM_SECONDS, self._why_no_sender)
        self.sender, status = next(iter(self._members("sender").items()))
        if objection := objection_to(status, status.version):
            raise PlatformError(f"{self.sender} {objection}")
        self.agents = self._choose(nodes, status.version, began)
        answers = self._take(self.agents)
        self.addresses = [answers[agent].address for agent in self.agents]
        # Last, since by now the agents have connected to the registry.
        self._check_addresses(self._take([self.sender])[self.sender].peers)

    def _choose(self, nodes: Sequence[Node], version: str, began: float) -> list[str]:
        """Waits for agents that are busy or not yet up, but not for those that will never do."""
        while True:
            agents = self._members("node")
            objections = {a: why for a, status in agents.items() if (why := objection_to(status, version))}
            fit = {agent: status for agent, status in agents.items() if agent not in objections}
            try:
                return _bind(
                    nodes, {agent: status for agent, status in fit.items() if status.state == "free"}
                )
            except Unbound as why:
                shortage, waited = str(why), time.monotonic() - began
            if objections and waited > _ANNOUNCEMENT_SECONDS and not _suffice(nodes, fit):
                if _suffice(nodes, agents):
                    agent = next(agent for agent in _bind(nodes, agents) if agent in objections)
                    raise PlatformError(f"{agent} {objections[agent]}")
                shortage += "".join(f"; {agent} {why}" for agent, why in list(objections.items())[:1])
            if waited > CLAIM_SECONDS:
                raise PlatformError(
                    f"Too few of the pool's {len(agents)} agents were free after {CLAIM_SECONDS} s: "
                    f"{shortage}. Wait for the other run, or enlarge the pool (`testbed up --nodes N`); "
                    "in a lab, see `testbed lab status`."
                )
            if self._interrupt.wait(_POLL_SECONDS):
                raise Interrupted

    def _take(self, members: Sequence[str]) -> dict[str, Claimed]:
        board = self.switchboard
        self._held.update(members)
        for member in members:
            board.send(member, Claim(LEASE_SECONDS))
        answers: dict[str, Claimed] = {}
        while len(answers) < len(members):
            if any(board.statuses.get(agent, Status()).run not in (None, board.run) for agent in self.agents):
                raise Outbid
            if delivery := self._next(_POLL_SECONDS):
                member, message = delivery
                if not isinstance(message, Claimed):
                    raise PlatformError(
                        f"{member} could not be claimed: {getattr(message, 'reason', message)}"
                    )
                if member in members:
                    answers[member] = message
        return answers

    def _check_addresses(self, peers: Sequence[str]) -> None:
        """A link is shaped by its node's address, so the registry must see each node at its own."""
        owners: dict[str, str] = {}
        for agent, address in zip(self.agents, self.addresses, strict=True):
            if (other := owners.setdefault(address, agent)) != agent:
                raise PlatformError(
                    f"{other} and {agent} share the address {address}, so their links cannot be told apart. "
                    "Give each agent a machine or a network namespace of its own."
                )
            if address not in peers:
                raise PlatformError(
                    f"{agent} is at {address}, but the registry sees no connection from there, so its link "
                    "cannot be shaped. There is NAT in between: use a network that is bridged or "
                    "routed to this machine, and run Docker's own engine on Linux, not in a virtual machine."
                )

    def read_clocks(self) -> None:
        """One agent at a time, since a queue of pings would only lengthen the round trips."""
        for _ in range(max(2, min(CLOCK_READINGS, 200 // len(self.agents)))):
            for agent in self.agents:
                self.switchboard.ping(agent)
                time.sleep(0.002)

    def claim_again(self, member: str) -> None:
        """Does not wait. The member drops what it still has of this run, and answers `Claimed`."""
        self.switchboard.hang_up(member)
        self.switchboard.send(member, Claim(LEASE_SECONDS))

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

    def _why_no_sender(self) -> str:
        connection = self.switchboard.connection
        if not connection.up:
            return f"The broker cannot be reached: {connection.last_error}. Run `testbed doctor`."
        return "The registry's shaper has not announced itself. Run `testbed down` and try again."


class Outbid(Exception):
    """Another run was quicker to claim one of the agents. Release the rest, pause, and claim again."""

    def pause(self) -> None:
        time.sleep(random.uniform(0.05, 0.5))


def objection_to(status: Status, version: str) -> str | None:
    """Why a member cannot take part in a run whose servers are of this version, if it cannot."""
    # A built image appends the hash of its source. One installed by hand has the release's number alone.
    if status.protocol != PROTOCOL or status.version not in (version, version.partition("+")[0]):
        return (
            f"runs edge-testbed {status.version} (protocol {status.protocol}), and this is {version} "
            f"(protocol {PROTOCOL}). Install one version everywhere: in a lab, with `testbed lab upgrade`."
        )
    return f"cannot run tasks: {'; '.join(status.problems)}" if status.problems else None


def _bind(nodes: Sequence[Node], agents: Mapping[str, Status]) -> list[str]:
    """A host goes by its topic, which the broker vouches for, and not by what it says of itself."""
    hosts = {agent.removeprefix("node/"): status.labels for agent, status in agents.items()}
    return [f"node/{host}" for host in bind(nodes, hosts)]


def _suffice(nodes: Sequence[Node], agents: Mapping[str, Status]) -> bool:
    try:
        _bind(nodes, agents)
    except Unbound:
        return False
    return True
