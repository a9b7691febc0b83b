"""A run's links, as the registry's shaper is told to make them, and told again if it restarts."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TypeVar

from controller.real.crew import Crew
from controller.real.switchboard import Gone
from node_agent.messages import Begin, Claimed, Count, Counted, Done, Down, Failed, Lanes, Lift, Shape, Up
from registry.tc import MIN_RATE, Link
from workloads import faults
from workloads.errors import PlatformError
from workloads.model import Node, Task
from workloads.scenario import Scale, Scenario

RETURN_SECONDS = 60
"""A run ends once the shaper, and so most likely the registry, has been away for this long."""
# Below the ports that the kernel hands out by itself.
_LANE_PORTS = range(10_000, 32_768)

M = TypeVar("M")


def real_link(node: Node, scale: Scale) -> Link:
    rate = scale.rate(node.bandwidth) if node.shaped else None
    return Link(rate, node.latency * scale.time, node.jitter * scale.time, node.loss)


def peer_links(scenario: Scenario, index: int) -> tuple[dict[str, Link], float | None]:
    """The ways from one node to each other, across both their links; and the limit on them together."""
    own, links = real_link(scenario.nodes[index], scenario.scale), {}
    for node in (*scenario.nodes[:index], *scenario.nodes[index + 1 :]):
        far = real_link(node, scenario.scale)
        rate = min(filter(None, (own.bandwidth, far.bandwidth)), default=None)
        # Both ends shape what they send, so each adds half of the round trip.
        latency, jitter = (own.latency + far.latency) / 2, (own.jitter + far.jitter) / 2
        links[node.name] = Link(rate, latency, jitter, 1 - (1 - own.loss) * (1 - far.loss))
    return links, own.bandwidth


class Links:
    def __init__(self, crew: Crew, scenario: Scenario, doubt: Callable[[str], None]) -> None:
        self._crew, self._scenario, self._doubt = crew, scenario, doubt
        self._ports = cycle(_LANE_PORTS)
        self._lanes: dict[str, tuple[str, int]] = {}
        self._idle_lanes: list[tuple[str, int]] = []
        self._epoch = 0.0
        self._lost_at: float | None = None
        self._counted_throughout = True

    def shape(self) -> None:
        self._crew.ask({self._crew.sender: self._shape()}, Done)

    def begin(self, epoch: float) -> None:
        """From now on the shaper changes the links by its own clock."""
        self._epoch, board, sender = epoch, self._crew.switchboard, self._crew.sender
        board.send(sender, Begin(epoch + board.clock(sender)[0]))

    def hear(self, message: Down | Up | Gone) -> None:
        """Takes what the shaper says unasked."""
        if isinstance(message, Gone | Failed):
            if self._lost_at is None:
                self._lost_at, self._counted_throughout = time.monotonic(), False
                self._doubt(f"the registry's shaper was lost: {message.reason}")
            self._lanes, self._idle_lanes = {}, []
            self._crew.claim_again(self._crew.sender)
        elif isinstance(message, Claimed):
            self._shape_again()
        elif isinstance(message, Done):
            self._lost_at = None

    def check(self) -> None:
        if self._lost_at is not None and time.monotonic() - self._lost_at > RETURN_SECONDS:
            raise PlatformError(
                f"The registry's shaper was away for {RETURN_SECONDS} s. Run `testbed doctor`."
            )

    def lift(self, index: int, address: str) -> None:
        """Lets a node that comes back warm its cache at full speed, as before the run."""
        if self._crew.addresses[index] != address:
            self._crew.addresses[index] = address
            if self._lost_at is None:
                self._shape_again()
        self._tell(Lift(address, True))

    def restore(self, index: int) -> None:
        self._tell(Lift(self._crew.addresses[index], False))

    def open_lanes(self, batches: Iterable[tuple[int, Sequence[Task]]]) -> dict[str, int]:
        """Gives each input on a radio channel a class of its own. Returns the port that each must use."""
        ports, opened = {}, []
        for index, tasks in batches:
            for task in tasks:
                if task.input_rate is not None:
                    lane = self._lanes[task.name] = self._crew.addresses[index], next(self._ports)
                    ports[task.name] = lane[1]
                    seconds = task.input / task.input_rate * self._scenario.scale.time
                    opened.append((*lane, max(MIN_RATE, self._scenario.real_input(task.input) / seconds)))
        if opened:
            closed, self._idle_lanes = self._idle_lanes, []
            self._ask(Lanes(opened, closed), Done)
        return ports

    def input_arrived(self, task: str) -> None:
        if task in self._lanes:
            self._idle_lanes.append(self._lanes.pop(task))

    def counters(self) -> dict[str, dict[str, int]]:
        """What `tc` saw leave for each node, in real bytes. Nothing, if it has not seen the whole run."""
        counted = self._ask(Count(), Counted) if self._counted_throughout else None
        counters = counted.counters if counted else {}
        pairs = zip(self._scenario.nodes, self._crew.addresses, strict=True)
        return {node.name: vars(counters[address]) for node, address in pairs if address in counters}

    def _shape(self) -> Shape:
        scenario, scale = self._scenario, self._scenario.scale
        nodes = {node.name: (node, a) for node, a in zip(scenario.nodes, self._crew.addresses, strict=True)}
        changes = [
            (at * scale.time, address, real_link(replace(node, bandwidth=rate), scale))
            for at, kind, name, rate in scenario.faults
            if kind == faults.BANDWIDTH and name
            for node, address in [nodes[name]]
        ]
        links = {address: real_link(node, scale) for node, address in nodes.values()}
        return Shape(links, scenario.uplink and scale.rate(scenario.uplink), changes)

    def _shape_again(self) -> None:
        self._counted_throughout = False
        self._crew.switchboard.send(self._crew.sender, self._shape())
        self.begin(self._epoch)

    def _tell(self, message: Down) -> None:
        if self._lost_at is None:
            self._crew.switchboard.send(self._crew.sender, message)

    def _ask(self, request: Down, answer: type[M]) -> M | None:
        if self._lost_at is None:
            try:
                return self._crew.ask({self._crew.sender: request}, answer)[self._crew.sender]
            except PlatformError as error:
                self.hear(Gone(str(error)))
        return None
