import asyncio
import subprocess

import pytest

from node_agent.mqtt import Broker, Connection
from tests.registry.rig import free_port


@pytest.fixture(scope="module")
def broker(need_tools):
    need_tools("mosquitto")
    port = free_port()
    with subprocess.Popen(["mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL) as process:
        yield Broker(f"mqtt://127.0.0.1:{port}", "user", "password")
        process.kill()


@pytest.mark.parametrize("turns", range(8))
def test_a_connection_ends_whenever_it_is_cancelled(broker, turns):
    """One that lingered would keep a stack looking as if a run were using it."""

    async def cancel_while_publishing():
        connected = asyncio.Event()
        connection = Connection(broker, "test", ["in"], lambda *_: None, connected.set, "will")
        running = asyncio.create_task(connection.run())
        await connected.wait()
        connection.publish("out", b"last words")
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running], timeout=60)
        return running.cancelled()

    assert asyncio.run(cancel_while_publishing())
