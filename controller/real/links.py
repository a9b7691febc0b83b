"""A run's links, as the registry's shaper is told to make them."""

from collections.abc import Iterable, Sequence
from itertools import cycle

from controller.real.crew import Crew
from node_agent.messages import Count, Counted, Done, Lanes, Shape
from registry.tc import MIN_RATE, Link
from workloads.model import Node, Task
from workloads.scenario import Scale, Scenario

# Below the ports that the kernel hands out by itself.
_LANE_PORTS = range(10_000, 32_768)


def real_link(node: Node, scale: Scale) -> Link:
    rate = scale.rate(node.bandwidth) if node.shaped else None
    return Link(rate, node.latency * scale.time, node.jitter * scale.time, node.loss)


class Links:
    def __init__(self, crew: Crew, scenario: Scenario) -> None:
        self._crew, self._scenario = crew, scenario
        self._ports = cycle(_LANE_PORTS)
        self._lanes: dict[str, tuple[str, int]] = {}
        self._idle_lanes: list[tuple[str, int]] = []

    def shape(self) -> None:
        scenario, crew = self._scenario, self._crew
        links = {
            a: real_link(node, scenario.scale) for a, node in zip(crew.addresses, scenario.nodes, strict=True)
        }
        crew.ask({crew.sender: Shape(links, scenario.uplink and scenario.scale.rate(scenario.uplink))}, Done)

    def open_lanes(self, batches: Iterable[tuple[int, Sequence[Task]]]) -> dict[str, int]:
        """Gives each input on a radio channel a class of its own. Returns the port that each must use."""
        ports, opened = {}, []
        for index, tasks in batches:
            for task in tasks:
                if task.input_rate is not None:
                    lane = self._lanes[task.name] = self._crew.addresses[index], next(self._ports)
                    ports[task.name] = lane[1]
                    opened.append((*lane, max(MIN_RATE, self._scenario.scale.rate(task.input_rate))))
        if opened:
            closed, self._idle_lanes = self._idle_lanes, []
            self._crew.ask({self._crew.sender: Lanes(opened, closed)}, Done)
        return ports

    def input_arrived(self, task: str) -> None:
        if task in self._lanes:
            self._idle_lanes.append(self._lanes.pop(task))

    def counters(self) -> dict[str, dict[str, int]]:
        """What `tc` saw leave for each node, in real bytes."""
        crew = self._crew
        counters = crew.ask({crew.sender: Count()}, Counted)[crew.sender].counters
        pairs = zip(self._scenario.nodes, crew.addresses, strict=True)
        return {node.name: vars(counters[address]) for node, address in pairs if address in counters}
