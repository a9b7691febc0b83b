"""A real run whose nodes schedule themselves. The controller submits the list of tasks, and records."""

import math
import secrets
from collections.abc import Callable

from msgspec.structs import replace

from controller.real.conductor import Conductor, Plan
from controller.real.links import peer_links
from controller.recorder import Recorder
from controller.self_scheduling import SelfScheduling
from node_agent import errands, events
from node_agent.messages import Configure, Down, Happened, Idle, Loss, Progress, Submit, Up
from workloads import faults

SETTLE_SECONDS = 2.0
"""Real seconds, beside `lost_after`, for which all nodes must be idle before the rest is given up."""


class PeerConductor(Conductor[Recorder]):
    def __init__(self, plan: Plan, show: Callable[[Progress], None]) -> None:
        # A node that is cut off carries on alone, however long that lasts.
        super().__init__(plan, show, faults.timetable(plan.scenario.faults, math.inf))
        assert isinstance(plan.strategy.policy, SelfScheduling)
        self._books = Recorder(plan.scenario, plan.strategy.behaviour, self.log)
        self._charter = plan.strategy.policy.charter(plan.scenario)
        self._list = [
            replace(self._order(t, None), arrival=t.arrival, node=t.node, job=t.job, after=t.after)
            for t in plan.scenario.tasks
        ]
        self._secret = secrets.token_hex(32)
        self._losses: list[Loss] = []
        self._idle: set[str] = set()
        self._stirred = 0.0
        self._heard_until: dict[str, float] = {}

    def setup(self, index: int) -> Configure:
        crew, names = self._crew, self._charter.nodes
        job = Submit(
            *(
                crew.switchboard.run,
                self._charter,
                self._list,
                errands.last_return(self._steps),
                self._secret,
            ),
            dict(zip(crew.agents, names, strict=True)),
            dict(zip(names, crew.addresses, strict=True)),
            *(peer_links(self._scenario, index) if self._charter.sharing.objects else ({}, None)),
        )
        return replace(super().setup(index), job=job)

    def begin(self, index: int, since: float) -> None:
        for loss in self._losses:
            self._crew.switchboard.send(self._crew.agents[index], loss)
        self._idle.discard(self._crew.agents[index])
        super().begin(index, since)

    def lose(self, index: int, expected: bool) -> None:
        self._books.lost(self.now(), index, expected)
        self._losses.append(loss := Loss(self._charter.nodes[index], self._books.results_of(index)))
        self._stirred = self.now()
        for agent in self._roster.playing() if self._epoch is not None else ():
            self._crew.switchboard.send(agent, loss)

    def _over(self) -> bool:
        roster = self._roster
        if self._books.over or not roster.in_touch:
            return roster.in_touch
        if roster.next_time < math.inf or not roster.settled or not self._idle.issuperset(roster.playing()):
            self._stirred = self.now()
            return False
        # By the times of the nodes' own samples: after a pause of ours, their news may still be on its way.
        until = self._stirred + self._scenario.lost_after + SETTLE_SECONDS / self._scenario.scale.time
        return all(self._heard_until.get(agent, 0) > until for agent in roster.playing())

    def _hear_node(self, agent: str, index: int, message: Down | Up) -> None:
        if isinstance(message, Idle):
            self._idle = self._idle | {agent} if message.idle else self._idle - {agent}
            self._stirred = self.now()
        else:
            super()._hear_node(agent, index, message)

    def _record(self, moment: float, index: int, event: Happened, detail: object) -> None:
        self._heard_until[self._crew.agents[index]] = moment
        if event.kind in events.OF_A_NODE or event.kind == events.DISPATCH:
            self._books.record(moment, event.kind, index, event.task, detail)
