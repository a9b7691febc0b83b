"""The virtual clock where nodes schedule themselves: the recorder, and the player of peers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from controller.recorder import Recorder
from controller.strategy import Strategy, UserEviction
from node_agent import events
from node_agent.peer import Charter
from node_agent.peer_player import PeerPlayer
from node_agent.player import INSTANT, Costs
from testbed.simulator import collector_paused, warm_machines
from workloads import faults
from workloads.scenario import Scenario


class PeerSimulation:
    def __init__(
        self, scenario: Scenario, strategy: Strategy, charter: Charter, costs: Sequence[Costs] | None
    ) -> None:
        self.log: events.Log = []
        machines = warm_machines(scenario, strategy, self.log)
        self._recorder, self._horizon = Recorder(scenario, strategy.behaviour, self.log), scenario.horizon
        # A node that is cut off carries on alone, however long that lasts.
        self._steps = faults.timetable(scenario.faults, math.inf)[::-1]
        choose = UserEviction(strategy, scenario.nodes, scenario.seed)
        self._player = PeerPlayer(
            machines, charter, scenario.tasks, self._steps, costs, scenario.uplink, choose
        )
        self._held: defaultdict[int, list[Any]] = defaultdict(list)

    def play(self) -> None:
        player, steps, due = self._player, self._steps, 0.0
        with collector_paused():
            while due < math.inf:
                player.play(min(due, self._horizon or math.inf))
                self._record()
                if self._horizon is not None and due >= self._horizon and not self._recorder.over:
                    return self._recorder.stop(self._horizon, "the horizon was reached")
                while steps and steps[-1].at <= player.now + INSTANT:
                    self._take(steps.pop())
                if self._recorder.over and (not player.cut or due >= (self._horizon or math.inf)):
                    break
                player.decide()
                self._record()
                due = min(player.next_time, steps[-1].at if steps else math.inf)
        self._recorder.stop(player.now)

    def _take(self, step: faults.Fault) -> None:
        player, recorder = self._player, self._recorder
        recorder.note(player.now, step)
        player.apply(step)
        if step.node is None:
            return
        index = player.indices[step.node]
        if step.kind in faults.GOES:
            recorder.lost(player.now, index)
            player.lost(step.node, recorder.results_of(index))
        elif step.kind in faults.COMES:
            recorder.back(player.now, index)
        elif step.kind == faults.HEAL:
            for event in self._held.pop(index, ()):
                recorder.record(*event)

    def _record(self) -> None:
        """Passes on the nodes' events. One that is cut off keeps its own until it is healed."""
        player = self._player
        for time, kind, node, task, _, detail in events.read(player.log):
            if (index := player.indices[node]) in player.cut:
                self._held[index].append((time, kind, index, task, detail))
            else:
                self._recorder.record(time, kind, index, task, detail)
        player.log.clear()
