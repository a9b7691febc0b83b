"""The messages between a controller and a member, through the stack's own broker."""

import asyncio
import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from controller.real.switchboard import Switchboard
from node_agent.member import Member, Session
from node_agent.messages import Claim, Count, Done, Happened, Status
from node_agent.mqtt import Broker
from testbed.stack import broker_of

RESULTS = 5000


class Talker(Session):
    """Answers a claim, and answers `Count` with a flood of results, each in an envelope of its own."""

    def __init__(self, send, flooded):
        self.send, self.flooded = send, flooded

    async def handle(self, message):
        for number in range(RESULTS if isinstance(message, Count) else 0):
            self.send(Happened(0, "end", str(number), 1, "done"))
            await asyncio.sleep(0)
        if isinstance(message, Count):
            self.flooded.set()
        self.send(Done())

    async def close(self):
        pass


@pytest.fixture
def pair(stack, engine):
    """A switchboard, and the name of a member that it has claimed."""
    node = next(c for c in engine.containers(os.environ["TESTBED_PROJECT"]) if c.service == "node")
    login = json.loads(engine.read(node, "/secrets/credentials.json"))
    name, flooded, loop = f"talker-{uuid.uuid4().hex[:8]}", threading.Event(), asyncio.new_event_loop()
    broker = Broker(stack.broker, login["username"], login["password"])
    member = Member(
        broker, "node", name, lambda send: Talker(send, flooded), lambda: Status(state="unfit"), True
    )
    loop.add_signal_handler = lambda *_: None  # only the main thread may
    serving = loop.create_task(member.run())

    def serve():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(serving)
        if parting := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(parting))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        with Switchboard(broker_of(stack), uuid.uuid4().hex) as board:
            deadline = time.monotonic() + 60
            while f"node/{name}" not in board.statuses and time.monotonic() < deadline:
                time.sleep(0.01)
            board.send(f"node/{name}", Claim(600))
            assert board.inbox.get(timeout=60)[1] == Done()
            yield board, f"node/{name}", flooded
    finally:
        loop.call_soon_threadsafe(serving.cancel)
        thread.join()
        loop.close()


def test_results_sent_while_the_controller_is_stalled_arrive_once_each(pair):
    board, member, flooded = pair
    board.excuse(member, 600)
    board.send(member, Count())
    stalled = threading.Event()

    def stall():
        stalled.set()
        flooded.wait(60)
        time.sleep(1.5)

    # The controller's own thread stops reading, once the request has left.
    board._loop.call_soon_threadsafe(board._loop.call_later, 0.02, stall)
    heard = [message.task for message in iter(lambda: board.inbox.get(timeout=120)[1], Done())]
    assert stalled.is_set()
    assert heard == [str(number) for number in range(RESULTS)]


def test_small_requests_meet_no_40_ms_plateau(pair, stack):
    board, member, _ = pair
    times = []
    for _ in range(200):
        began = time.monotonic()
        board.send(member, Claim(600))
        board.inbox.get(timeout=60)
        times.append(time.monotonic() - began)
    # Nagle's algorithm would put a floor under them. A busy host slows only some.
    assert sorted(times)[20] < 0.035
    port = int(stack.broker.rpartition(":")[2])
    own = [c.fd for c in psutil.Process().net_connections("tcp") if c.raddr and c.raddr.port == port]
    assert len(own) >= 2
    for descriptor in own:
        with socket.socket(fileno=os.dup(descriptor)) as connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
