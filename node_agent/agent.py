"""The agent: a member of the pool that plays whichever node a run tells it to be."""

import asyncio
import os
import platform
import shutil
import socket
import warnings
from collections.abc import Callable
from pathlib import Path

from urllib3.exceptions import SystemTimeWarning

from node_agent.context import Sampler
from node_agent.execution import OBJECTS, Equipment, Execution
from node_agent.member import Member, Session
from node_agent.messages import (
    Assign,
    Begin,
    Claim,
    Claimed,
    Configure,
    Done,
    Down,
    Loss,
    Status,
    Up,
    Victims,
)
from node_agent.mishaps import Mishaps, stop_dropping
from node_agent.mqtt import Broker, protected_url
from node_agent.peer_execution import PeerExecution
from node_agent.runtime import Runtime
from node_agent.store import LayerStore
from registry.client import RegistryClient
from registry.manifests import platform_name


class Agent:
    def __init__(self, broker: Broker, name: str, client: RegistryClient, directory: Path) -> None:
        runtime = Runtime(directory / "run")
        # First, since mounts that a killed agent left would keep the store from being emptied.
        runtime.prepare()
        stop_dropping(directory)
        shutil.rmtree(directory / OBJECTS, ignore_errors=True)
        self.client = client
        self.equipment = Equipment(LayerStore(directory, client), runtime, directory)
        self.playing: str | None = None
        self._sampler = Sampler(directory)
        self.member = Member(
            broker, "node", name, lambda send: _Run(self, send), self._describe, exclusive=True
        )

    @classmethod
    def from_environment(cls) -> "Agent":
        # A lab's certificates hold in any year.
        warnings.filterwarnings("ignore", category=SystemTimeWarning)
        broker, name = Broker.from_environment(), os.environ.get("TESTBED_ID") or socket.gethostname()
        client = RegistryClient(
            protected_url("TESTBED_REGISTRY"), broker.username, broker.password, broker.ca_file
        )
        return cls(broker, name, client, Path(os.environ["TESTBED_STORE"]))

    def _describe(self) -> Status:
        problems = self.equipment.runtime.problems()
        return Status(
            state="unfit" if problems else "free",
            name=self.playing,
            platform=platform_name(f"linux/{platform.machine()}"),
            kind=os.environ.get("TESTBED_ID", "local"),
            labels=os.environ.get("TESTBED_LABELS", "").split(),
            problems=problems,
            context=self._sampler.sample(),
        )


class _Run(Session):
    def __init__(self, agent: Agent, send: Callable[[Up], None]) -> None:
        self._agent, self._send = agent, send
        self._execution: Execution | None = None
        self._mishaps: Mishaps | None = None

    @property
    def carries_on(self) -> bool:
        return bool(self._mishaps and self._mishaps.cut) or bool(
            self._execution and self._execution.carries_on
        )

    def overhear(self, topic: str, payload: bytes) -> None:
        if isinstance(self._execution, PeerExecution):
            self._execution.overhear(topic, payload)

    async def handle(self, message: Down | Up) -> None:
        agent, execution = self._agent, self._execution
        match message:
            case Assign(orders) if execution:
                execution.assign(orders)
            case Victims(layers) if execution:
                execution.answered(layers)
            case Claim():
                self._send(Claimed(await asyncio.to_thread(agent.client.local_address)))
            case Configure() if not execution:
                agent.playing = message.node.name
                agent.member.announce()
                directory, member = agent.equipment.directory, agent.member
                self._mishaps = Mishaps(message, member, agent.client.url, directory, self._send)
                if message.job:
                    self._execution = PeerExecution(agent.equipment, message, self._send, member.tell_peers)
                else:
                    self._execution = Execution(agent.equipment, message, self._send)
                await self._execution.prepare()
                self._send(Done())
            case Begin(epoch, since) if execution and self._mishaps:
                execution.begin(epoch, since)
                self._mishaps.begin(execution, since)
            case Loss() if isinstance(execution, PeerExecution):
                execution.hear_of(message)
            case _:
                raise ValueError(f"did not expect {type(message).__name__}")

    async def close(self) -> None:
        self._agent.playing = None
        if self._execution:
            await self._execution.stop()
        stop_dropping(self._agent.equipment.directory)
        if self._mishaps and self._mishaps.cut:
            self._agent.member.reconnect()
        await self._agent.equipment.runtime.reset()
        await asyncio.to_thread(self._agent.equipment.store.clear)
