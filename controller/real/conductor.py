"""One real run: the clock, the agents and the log. A subclass says who chooses where tasks run."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from controller import event_file
from controller.presence import Presence
from controller.real.crew import Crew
from controller.real.links import Links
from controller.real.roster import PREPARE_SECONDS, Roster
from controller.real.supplies import Supplies
from controller.real.switchboard import Gone
from controller.strategy import Strategy, UserEviction
from node_agent import events
from node_agent.machine import starting_layers
from node_agent.messages import (
    Ask,
    Begin,
    Configure,
    Done,
    Down,
    Happened,
    NodeProgress,
    Order,
    Progress,
    Up,
    Victims,
)
from workloads import faults
from workloads.errors import PlatformError
from workloads.faults import Fault
from workloads.model import Task
from workloads.scenario import Scenario

SAVE_SECONDS = 0.5
"""How often events reach the disk, and progress its watchers."""
WATCH_SECONDS = 0.02
"""How often a node that is on its way back is looked for."""
LEAD_SECONDS = 0.2
"""Agents that act by their own clocks learn of the start this long before it."""
BROKER_SECONDS = 30
"""A run ends once the broker has been away for this long."""

Books = TypeVar("Books", bound=Presence)


@dataclass(frozen=True)
class Plan:
    """All that the controller needs for one run."""

    scenario: Scenario
    strategy: Strategy
    supplies: Supplies
    network: bool
    events_path: Path | None


class Conductor(Generic[Books]):
    _books: Books

    def __init__(self, plan: Plan, show: Callable[[Progress], None], steps: Sequence[Fault]) -> None:
        self._plan, self._scenario, self._show, self._steps = plan, plan.scenario, show, steps
        self.log: events.Log = []
        self.facts: dict[str, Any] = {"faults": [], "clock_uncertainty": 0.0}
        """What the run observed beside its events. `faults` are those that the scenario did not ask for."""
        nodes, strategy = self._scenario.nodes, plan.strategy
        self._starting = [starting_layers(node, strategy.behaviour, self._scenario.images) for node in nodes]
        for node, layers in zip(nodes, self._starting, strict=True):
            if layers:
                self.log += (0.0, events.WARM, node.name, None, 0, tuple(layers))
        self._choose = UserEviction(strategy, nodes, self._scenario.seed)
        self._pulled = [0] * len(nodes)
        self._epoch: float | None = None
        self._saved = 0

    def conduct(self, crew: Crew) -> None:
        """Runs the scenario on agents that are claimed."""
        self._crew, self._links = crew, Links(crew, self._scenario, self.doubt)
        pace = self._scenario.scale.time
        self._roster = Roster(crew, self._links, self._books, self._steps, pace, self)
        self._prepare()
        self._roster.open()
        first = self._plan_first()
        lead = LEAD_SECONDS if self._steps or first is None else 0
        self._epoch = time.monotonic() + lead - (first or 0) * pace
        self._links.begin(self._epoch)
        for agent in self._roster.playing():
            self.begin(crew.agents.index(agent), 0.0)
        time.sleep(lead)
        self._decide(None)
        self._play()
        self.facts["counters"] = self._links.counters()
        self._own_up()

    def close(self, why: str | None) -> None:
        """Ends the log, however the run ended."""
        horizon = self._scenario.horizon
        if horizon is not None and self.now() >= horizon and not (why is None and self._over()):
            self._books.stop(horizon, why or "the horizon was reached")
        else:
            self._books.stop(self.now(), why)
        self.facts["plan_seconds"] = self._books.plan_seconds
        self._save()

    def now(self) -> float:
        return 0.0 if self._epoch is None else self._scenario_time(time.monotonic())

    def setup(self, index: int) -> Configure:
        plan, scenario, node = self._plan, self._scenario, self._scenario.nodes[index]
        sources = plan.supplies.sources(self.facts["agents"][node.name]["platform"])
        steps = [s for s in self._steps if s.node in (None, node.name) and s.kind != faults.BANDWIDTH]
        return Configure(
            *(node, plan.strategy.behaviour, scenario.seed, scenario.scale, plan.supplies.images, sources),
            *(self._starting[index], plan.network, steps, scenario.command_limit),
        )

    def begin(self, index: int, since: float) -> None:
        assert self._epoch is not None
        agent, board = self._crew.agents[index], self._crew.switchboard
        board.send(agent, Begin(self._epoch + board.clock(agent)[0], since))

    def lose(self, index: int, expected: bool) -> None:
        raise NotImplementedError

    def doubt(self, reason: str) -> None:
        if reason not in self.facts["faults"]:
            self.facts["faults"].append(reason)

    def _plan_first(self) -> float | None:
        """Makes the first plan, before the clock starts. Returns its time, or None if the nodes plan."""
        return None

    def _over(self) -> bool:
        raise NotImplementedError

    def _next_time(self) -> float:
        return math.inf

    def _decide(self, now: float | None) -> None:
        """Sends what is due; with None, the first plan."""

    def _record(self, moment: float, index: int, event: Happened, detail: object) -> None:
        raise NotImplementedError

    def _prepare(self) -> None:
        crew, statuses = self._crew, self._crew.switchboard.statuses
        self.facts["agents"] = {
            node.name: {key: getattr(statuses[agent], key) for key in ("id", "kind", "platform")}
            for agent, node in zip(crew.agents, self._scenario.nodes, strict=True)
        }
        self.facts["layer_bytes"] = self._plan.supplies.layer_bytes()
        # Caches are warmed before the links are shaped: it is quicker, and `tc` counts the run alone.
        crew.ask({agent: self.setup(index) for index, agent in enumerate(crew.agents)}, Done, PREPARE_SECONDS)
        self._links.shape()
        crew.read_clocks()

    def _scenario_time(self, moment: float) -> float:
        assert self._epoch is not None
        return (moment - self._epoch) / self._scenario.scale.time

    def _play(self) -> None:
        roster, pace = self._roster, self._scenario.scale.time
        horizon, save_at = self._scenario.horizon or math.inf, 0.0
        while not self._over() and self.now() < horizon:
            if time.monotonic() >= save_at:
                save_at = time.monotonic() + SAVE_SECONDS
                self._save()
                self._show(self._progress())
                self._links.check()
                if self._crew.switchboard.away > BROKER_SECONDS:
                    raise PlatformError(f"The broker was away for {BROKER_SECONDS} s. Run `testbed doctor`.")
            due = min(self._next_time(), roster.next_time, horizon)
            wait = min((due - self.now()) * pace, SAVE_SECONDS if roster.settled else WATCH_SECONDS)
            while delivery := self._crew.receive(wait):
                self._hear(*delivery)
                wait = 0
            roster.follow()
            if (now := self.now()) < horizon:
                self._decide(now)

    def _own_up(self) -> None:
        board = self._crew.switchboard
        if board.connection.connections > 1:
            self.doubt("the connection to the broker broke")
        for node, agent in zip(self._scenario.nodes, self._crew.agents, strict=True):
            if delay := board.held_up.get(agent):
                self.doubt(f"messages from node {node.name} were held up for {delay:.1f} real seconds")

    def _order(self, task: Task, port: int | None) -> Order:
        return Order(
            *(task.name, task.image.name, task.duration, task.cpu, task.memory, task.attempt),
            *(task.work, task.command, task.resources, task.service.name if task.service else None),
            *(task.input, self._plan.supplies.inputs.get(task.input), task.input_rate, port),
            *(task.reads, task.writes),
        )

    def _hear(self, member: str, message: Down | Up | Gone) -> None:
        if member == self._crew.sender:
            self._links.hear(message)
        elif (index := self._roster.hear(member, message)) is not None and not isinstance(message, Gone):
            self._hear_node(member, index, message)

    def _hear_node(self, agent: str, index: int, message: Down | Up) -> None:
        if isinstance(message, Ask):
            victims = self._choose(index, message.layers, message.needed, self.now())
            self._crew.switchboard.send(agent, Victims(victims))
        elif isinstance(message, Happened):
            offset, uncertainty = self._crew.switchboard.clock(agent)
            uncertainty /= self._scenario.scale.time
            self.facts["clock_uncertainty"] = max(self.facts["clock_uncertainty"], uncertainty)
            detail = tuple(message.detail) if type(message.detail) is list else message.detail
            self._record(self._scenario_time(message.time - offset), index, message, detail)
            if message.kind == events.PULLED:
                self._pulled[index] += message.detail or 0

    def _save(self) -> None:
        if self._plan.events_path:
            event_file.append(self._plan.events_path, self.log, self._saved)
            self._saved = len(self.log)

    def _progress(self) -> Progress:
        nodes = [
            NodeProgress(
                *(node.name, agent.partition("/")[2], len(node.running), node.backlog - len(node.running)),
                *(node.pull is not None, sum(node.layers.values()), node.cache, pulled),
            )
            for node, agent, pulled in zip(
                self._books.cluster.nodes, self._crew.agents, self._pulled, strict=True
            )
        ]
        names = self._crew.switchboard.run, self._scenario.name, self._plan.strategy.policy_name
        return Progress(*names, self.now(), self._books.finished, len(self._scenario.tasks), nodes)
