"""Finds a broker again after its container has restarted, when the engine gives it another port."""

from contextlib import suppress

from testbed.lab.inventory import chosen_lab
from testbed.stack.endpoints import from_environment
from testbed.stack.engine import connect
from testbed.stack.life_cycle import project_name
from workloads.errors import PlatformError


def broker_url() -> str | None:
    """None while it is away, and wherever its address is fixed."""
    if from_environment():
        return None
    lab = chosen_lab()
    with suppress(PlatformError), connect() as engine:
        for container in engine.containers(lab.project if lab else project_name()):
            if container.service == "broker" and container.published_port:
                return f"mqtt://127.0.0.1:{container.published_port}"
    return None
