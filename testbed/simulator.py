"""The virtual clock: the dispatcher and the nodes' machines, driven by the player."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from controller.dispatcher import Batches, Dispatcher, Request
from controller.strategy import Strategy, UserEviction
from node_agent import events
from node_agent.machine import NodeMachine, starting_layers
from node_agent.player import Costs, Player
from workloads.scenario import Scenario


class Simulation:
    """One run. `play` lets the strategy's policy decide; `requests` and `send` let the caller."""

    def __init__(self, scenario: Scenario, strategy: Strategy, costs: Sequence[Costs] | None = None) -> None:
        self.scenario = scenario
        self.log: events.Log = []
        self.dispatcher = Dispatcher(scenario, strategy, self.log)
        machines = []
        for node in scenario.nodes:
            if layers := starting_layers(node, strategy.behaviour, scenario.images):
                self.log += (0.0, events.WARM, node.name, None, 0, tuple(layers))
            machines.append(NodeMachine(node, strategy.behaviour, scenario.seed, layers))
        choose = UserEviction(strategy, scenario.nodes, scenario.seed)
        self._player = Player(machines, self.log, 0.0, costs, scenario.uplink, choose)

    def requests(self) -> Iterator[Request]:
        """Runs the clock, and stops it wherever a decision is due. `send` the answer before going on."""
        dispatcher, player, reports = self.dispatcher, self._player, self._player.reports
        horizon = math.inf if self.scenario.horizon is None else self.scenario.horizon
        while not dispatcher.over:
            if player.now >= horizon:
                dispatcher.stop(horizon, "the horizon was reached")
                return
            due = dispatcher.next_time
            player.advance(due if due < horizon else horizon)
            now = player.now
            for index, task in reports:
                dispatcher.ended(now, index, task.name, "done")
            reports.clear()
            if now < horizon and (request := dispatcher.request(now)):
                yield request
        dispatcher.stop(player.now)

    def send(self, batches: Batches) -> None:
        for index, tasks in batches:
            self._player.assign(index, tasks)

    def play(self) -> None:
        decide = self.dispatcher.decide
        with collector_paused():
            for request in self.requests():
                self.send(decide(request))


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
