"""One real run: the dispatcher on the wall clock, with agents in place of the player."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controller import event_file
from controller.dispatcher import Batches, Dispatcher
from controller.real.crew import Crew
from controller.real.links import Links
from controller.real.supplies import Supplies
from controller.real.switchboard import Gone
from controller.strategy import Strategy, UserEviction
from node_agent import events
from node_agent.machine import starting_layers
from node_agent.messages import (
    Ask,
    Assign,
    Begin,
    Configure,
    Done,
    Down,
    Failed,
    Happened,
    NodeProgress,
    Order,
    Progress,
    Up,
    Victims,
)
from workloads.errors import PlatformError
from workloads.model import Task
from workloads.scenario import Scenario

SAVE_SECONDS = 0.5
"""How often events reach the disk, and progress its watchers."""


@dataclass(frozen=True)
class Plan:
    """All that the controller needs for one run."""

    scenario: Scenario
    strategy: Strategy
    supplies: Supplies
    network: bool
    events_path: Path | None


class Conductor:
    def __init__(self, plan: Plan, show: Callable[[Progress], None]) -> None:
        self._plan, self._scenario, self._show = plan, plan.scenario, show
        self.log: events.Log = []
        self.facts: dict[str, Any] = {"faults": [], "clock_uncertainty": 0.0}
        """What the run observed beside its events."""
        nodes, strategy = self._scenario.nodes, plan.strategy
        self._starting = [starting_layers(node, strategy.behaviour, self._scenario.images) for node in nodes]
        for node, layers in zip(nodes, self._starting, strict=True):
            if layers:
                self.log += (0.0, events.WARM, node.name, None, 0, tuple(layers))
        self._dispatcher = Dispatcher(self._scenario, strategy, self.log)
        self._choose = UserEviction(strategy, nodes, self._scenario.seed)
        self._sent: dict[str, tuple[int, int]] = {}  # each unfinished task's node and attempt
        self._pulled = [0] * len(nodes)
        self._epoch: float | None = None
        self._saved = 0

    def conduct(self, crew: Crew) -> None:
        """Runs the scenario on agents that are claimed."""
        self._crew, self._links = crew, Links(crew, self._scenario)
        self._indices = {agent: index for index, agent in enumerate(crew.agents)}
        batches, first = self._prepare()
        self._epoch = time.monotonic() - first * self._scenario.scale.time
        for agent in crew.agents:
            crew.switchboard.send(agent, Begin(self._epoch + crew.switchboard.clock(agent)[0]))
        self._dispatch(batches)
        self._play()
        self.facts["counters"] = self._links.counters()
        if crew.switchboard.connection.connections > 1:
            self.facts["faults"].append("the connection to the broker broke")

    def close(self, why: str | None) -> None:
        """Ends the log, however the run ended."""
        horizon = self._scenario.horizon
        if horizon is not None and self._now() >= horizon and not self._dispatcher.over:
            self._dispatcher.stop(horizon, why or "the horizon was reached")
        else:
            self._dispatcher.stop(self._now(), why)
        self.facts["plan_seconds"] = self._dispatcher.plan_seconds
        self._save()

    def _prepare(self) -> tuple[Batches, float]:
        """Tells the agents what to be, and makes the first plan, before the clock starts."""
        plan, scenario, crew = self._plan, self._scenario, self._crew
        shared = plan.strategy.behaviour, scenario.seed, scenario.scale, plan.supplies.images
        statuses = crew.switchboard.statuses
        setups = {
            agent: Configure(
                node, *shared, plan.supplies.sources(statuses[agent].platform), layers, plan.network
            )
            for agent, node, layers in zip(crew.agents, scenario.nodes, self._starting, strict=True)
        }
        # Caches are warmed before the links are shaped: it is quicker, and `tc` counts the run alone.
        crew.ask(setups, Done)
        self._links.shape()
        crew.read_clocks()
        self.facts["agents"] = {
            node.name: {key: getattr(statuses[agent], key) for key in ("id", "kind", "platform")}
            for agent, node in zip(crew.agents, scenario.nodes, strict=True)
        }
        first = min(self._dispatcher.next_time, scenario.horizon or math.inf)
        request = self._dispatcher.request(first)
        return self._dispatcher.decide(request) if request else [], first

    def _now(self) -> float:
        return 0.0 if self._epoch is None else self._scenario_time(time.monotonic())

    def _scenario_time(self, moment: float) -> float:
        assert self._epoch is not None
        return (moment - self._epoch) / self._scenario.scale.time

    def _play(self) -> None:
        dispatcher, pace = self._dispatcher, self._scenario.scale.time
        horizon, save_at = self._scenario.horizon or math.inf, 0.0
        while not dispatcher.over and self._now() < horizon:
            if time.monotonic() >= save_at:
                save_at = time.monotonic() + SAVE_SECONDS
                self._save()
                self._show(self._progress())
            wait = min((min(dispatcher.next_time, horizon) - self._now()) * pace, SAVE_SECONDS)
            while delivery := self._crew.receive(wait):
                self._hear(*delivery)
                wait = 0
            if (now := self._now()) < horizon and (request := dispatcher.request(now)):
                self._dispatch(dispatcher.decide(request))

    def _dispatch(self, batches: Batches) -> None:
        ports = self._links.open_lanes(batches)
        for index, tasks in batches:
            self._sent.update((task.name, (index, task.attempt)) for task in tasks)
            orders = [self._order(task, ports.get(task.name)) for task in tasks]
            self._crew.switchboard.send(self._crew.agents[index], Assign(orders))

    def _order(self, task: Task, port: int | None) -> Order:
        return Order(
            *(task.name, task.image.name, task.duration, task.cpu, task.memory, task.attempt),
            *(task.work, task.command, task.resources, task.service.name if task.service else None),
            *(task.input, self._plan.supplies.inputs.get(task.input), task.input_rate, port),
        )

    def _hear(self, member: str, message: Down | Up | Gone) -> None:
        if member == self._crew.sender and isinstance(message, Gone | Failed):
            raise PlatformError(f"The registry's shaper was lost: {message.reason}")
        if (index := self._indices.get(member)) is None:
            return
        if isinstance(message, Happened):
            self._record(member, index, message)
        elif isinstance(message, Ask):
            victims = self._choose(index, message.layers, message.needed, self._now())
            self._crew.switchboard.send(member, Victims(victims))
        elif isinstance(message, Gone | Failed):
            self.facts["faults"].append(f"node {self._scenario.nodes[index].name} was lost: {message.reason}")
            del self._indices[member]
            self._crew.dismiss(member)
            self._sent = {task: sent for task, sent in self._sent.items() if sent[0] != index}
            self._dispatcher.lost(self._now(), index)

    def _record(self, agent: str, index: int, event: Happened) -> None:
        task, kind, detail = event.task, event.kind, event.detail
        # A node speaks only of the tasks that it was given.
        if kind not in events.OF_A_NODE or (
            task is not None and self._sent.get(task) != (index, event.attempt)
        ):
            return
        offset, uncertainty = self._crew.switchboard.clock(agent)
        uncertainty /= self._scenario.scale.time
        self.facts["clock_uncertainty"] = max(self.facts["clock_uncertainty"], uncertainty)
        moment, name = self._scenario_time(event.time - offset), self._scenario.nodes[index].name
        self.log += (
            moment,
            kind,
            name,
            task,
            event.attempt,
            tuple(detail) if type(detail) is list else detail,
        )
        if kind == events.PULLED:
            self._pulled[index] += detail or 0
        elif kind == events.FETCHED and task:
            self._links.input_arrived(task)
        elif kind == events.END and task:
            del self._sent[task]
            self._dispatcher.ended(self._now(), index, task, detail)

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
                self._dispatcher.cluster.nodes, self._crew.agents, self._pulled, strict=True
            )
        ]
        names = self._crew.switchboard.run, self._scenario.name, self._plan.strategy.policy_name
        return Progress(*names, self._now(), self._dispatcher.finished, len(self._scenario.tasks), nodes)
