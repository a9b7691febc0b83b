"""The virtual clock: the dispatcher and the nodes' machines, driven by the player."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from controller.dispatcher import Batches, Dispatcher, Request
from controller.strategy import Strategy, UserEviction
from node_agent import events
from node_agent.faulty_player import FaultyPlayer
from node_agent.machine import NodeMachine, starting_layers
from node_agent.player import INSTANT, Costs, Player
from workloads import faults
from workloads.scenario import Scenario


class Simulation:
    """One run. `play` lets the strategy's policy decide; `requests` and `send` let the caller."""

    def __init__(self, scenario: Scenario, strategy: Strategy, costs: Sequence[Costs] | None = None) -> None:
        self.scenario = scenario
        self.log: events.Log = []
        self.dispatcher = Dispatcher(scenario, strategy, self.log)
        machines = warm_machines(scenario, strategy, self.log)
        choose = UserEviction(strategy, scenario.nodes, scenario.seed)
        self._steps = faults.timetable(scenario.faults, scenario.lost_after)[::-1]
        if self._steps:
            self._player: Player = FaultyPlayer(machines, self.log, costs, scenario.uplink, choose)
        else:
            self._player = Player(machines, self.log, 0.0, costs, scenario.uplink, choose)

    def requests(self) -> Iterator[Request]:
        """Runs the clock, and stops it wherever a decision is due. `send` the answer before going on."""
        dispatcher, player, reports = self.dispatcher, self._player, self._player.reports
        horizon = math.inf if self.scenario.horizon is None else self.scenario.horizon
        pause = min(horizon, self._steps[-1].at) if self._steps else horizon
        while not dispatcher.over:
            if player.now >= horizon:
                dispatcher.stop(horizon, "the horizon was reached")
                return
            due = dispatcher.next_time
            player.advance(due if due < pause else pause)
            now = player.now
            for index, task in reports:
                dispatcher.ended(now, index, task.name, "done")
            reports.clear()
            if self._steps:
                pause = min(horizon, self._take_steps())
            if now < horizon and (request := dispatcher.request(now)):
                yield request
        dispatcher.stop(player.now)

    def _take_steps(self) -> float:
        """Plays the steps of the timetable that are due. Returns the time of the next."""
        dispatcher, player, steps = self.dispatcher, self._player, self._steps
        assert isinstance(player, FaultyPlayer)
        while steps and steps[-1].at <= player.now + INSTANT:
            step = steps.pop()
            dispatcher.note(player.now, step)
            index, ended = player.indices.get(step.node or "", -1), player.apply(step)
            for name in (*ended, *(task.name for _, task in player.reports)):
                dispatcher.ended(player.now, index, name, "done")
            player.reports.clear()
            if step.kind in faults.GOES:
                dispatcher.lost(player.now, index, expected=bool(step.value))
            elif step.kind in faults.COMES:
                dispatcher.back(player.now, index)
        return steps[-1].at if steps else math.inf

    def send(self, batches: Batches) -> None:
        for index, tasks in batches:
            self._player.assign(index, tasks)

    def play(self) -> None:
        decide = self.dispatcher.decide
        with collector_paused():
            for request in self.requests():
                self.send(decide(request))


def warm_machines(scenario: Scenario, strategy: Strategy, log: events.Log) -> list[NodeMachine]:
    """The nodes as the run finds them. What their caches hold goes into the log."""
    machines = []
    for node in scenario.nodes:
        if layers := starting_layers(node, strategy.behaviour, scenario.images):
            log += (0.0, events.WARM, node.name, None, 0, tuple(layers))
        machines.append(NodeMachine(node, strategy.behaviour, scenario.seed, layers))
    return machines


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keeps Python's cycle collector from walking a million live tasks again and again.

    Young objects are still collected, so the garbage of a user's policy does not pile up.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(max(young, 20_000), middle, 2**30)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
