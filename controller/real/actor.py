"""The controller of real runs, as Ray hosts it. One thread conducts; the others watch and interrupt."""

import os
import pickle
import sys
import threading
import uuid
from dataclasses import dataclass
from typing import Any

from controller.real.central_conductor import CentralConductor
from controller.real.conductor import Plan
from controller.real.crew import Crew, Interrupted, Outbid
from controller.real.peer_conductor import PeerConductor
from controller.real.pool import agents_of, survey
from controller.real.switchboard import Switchboard
from controller.self_scheduling import SelfScheduling
from node_agent import events
from node_agent.messages import Progress
from node_agent.mqtt import Broker
from workloads.errors import InputError, PlatformError


@dataclass(frozen=True)
class Record:
    """What a run left, whole or cut short."""

    log: events.Log
    facts: dict[str, Any]
    error: InputError | PlatformError | None


class Controller:
    def __init__(self) -> None:
        self._interrupt = threading.Event()
        self._progress: Progress | None = None
        self._board: Switchboard | None = None

    def survey(self, broker: Broker) -> int:
        """Readies the controller for a run. Returns the number of agents that other runs hold."""
        self._interrupt.clear()
        self._progress = None
        return sum(agent.state == "busy" for agent in agents_of(survey(broker)).values())

    def run(self, broker: Broker, plan: bytes, paths: list[str], directory: str) -> Record:
        """`plan` comes pickled, since the user's modules import only once their paths are set."""
        sys.path += [path for path in paths if path not in sys.path]
        os.chdir(directory)
        return self._run(broker, pickle.loads(plan))

    def progress(self) -> Progress | None:
        return self._progress

    def misses_broker(self) -> bool:
        return (
            self._board is not None
            and self._board.connection.connections > 0
            and not self._board.connection.up
        )

    def redirect(self, url: str) -> None:
        if self._board:
            self._board.redirect(url)

    def interrupt(self) -> None:
        self._interrupt.set()

    def _run(self, broker: Broker, plan: Plan) -> Record:
        def show(progress: Progress) -> None:
            self._progress = progress
            board.show(progress)

        conductor = (PeerConductor if isinstance(plan.strategy.policy, SelfScheduling) else CentralConductor)(
            plan, show
        )
        while True:
            with Switchboard(broker, uuid.uuid4().hex) as board:
                self._board, crew, error = board, Crew(board, self._interrupt), None
                try:
                    crew.claim(plan.scenario.nodes)
                    conductor.conduct(crew)
                    conductor.close(None)
                except Outbid as outbid:
                    crew.release()
                    outbid.pause()
                    continue
                except Interrupted:
                    conductor.close("it was interrupted")
                    conductor.facts["faults"].append("the run was interrupted")
                except (InputError, PlatformError) as failure:
                    error = failure
                    conductor.close(str(error))
                    conductor.facts["faults"].append(f"the run stopped early: {error}")
                finally:
                    crew.release()
                return Record(conductor.log, conductor.facts, error)
