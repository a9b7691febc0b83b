"""A lab's broker and registries, on the controlling machine. They are the laptop stack's, published."""

import hashlib
import socket
from dataclasses import replace

import msgspec

from testbed.lab.credentials import Credentials
from testbed.lab.inventory import Inventory
from testbed.stack import compose, life_cycle
from testbed.stack.endpoints import Endpoints
from testbed.stack.engine import Engine, connect
from testbed.stack.life_cycle import SERVERS, Progress
from workloads.errors import PlatformError

_INVENTORY_LABEL = "edge-testbed.inventory"


def check_address(lab: Inventory) -> None:
    try:
        with socket.socket() as trial:
            trial.bind((lab.address, 0))
    except OSError:
        raise PlatformError(
            f"This machine has no address {lab.address}. In {lab.path.name}, give as `address` one of "
            "those that `hostname -I` prints, on the hosts' network."
        ) from None


def start(lab: Inventory, credentials: Credentials, progress: Progress) -> Endpoints:
    """Starts the servers, or replaces them if the source, the inventory or the credentials have changed."""
    check_address(lab)
    with connect() as engine, life_cycle.one_at_a_time(lab.project, progress):
        progress(compose.BUILDING)
        compose.build(engine, lab.project)
        if life_cycle.in_use(engine, lab.project):
            raise PlatformError(f'A run is using the lab "{lab.name}". Wait for it to end.')
        progress(f"Starting the broker and the registry on {lab.address}")
        variables = _variables(lab) | {"TESTBED_LAB_CREDENTIALS": _digest(credentials)}
        remedy = "If a port is taken, set `broker_port` or `registry_port` in the inventory."
        compose.run_for_lab(
            engine, lab.project, ["up", "--detach", "--no-build", *SERVERS], variables, remedy
        )
        return _endpoints(engine, lab)


def reach(lab: Inventory, progress: Progress = lambda _: None) -> Endpoints:
    """The servers as they were deployed, provided that they match the installed source and the inventory."""
    with connect() as engine, life_cycle.one_at_a_time(lab.project, progress):
        servers = [container for container in engine.containers(lab.project) if container.service in SERVERS]
        if len(servers) < len(SERVERS):
            raise PlatformError(f'The lab "{lab.name}" is not deployed. Run `testbed lab deploy {lab.path}`.')
        if not life_cycle.built_from_this_source(engine, servers):
            raise PlatformError(
                f'The lab "{lab.name}" runs another version of edge-testbed than is installed here. '
                f"Run `testbed lab upgrade {lab.path}`."
            )
        if any(server.labels.get(_INVENTORY_LABEL) != _outline(lab) for server in servers):
            raise PlatformError(
                f'The lab "{lab.name}" was deployed with other hosts, labels or addresses than '
                f"{lab.path.name} has now. Run `testbed lab deploy {lab.path}`."
            )
        # After a boot, Docker gives up on a container whose address was not there yet.
        for server in (server for server in servers if not server.running):
            check_address(lab)
            engine.client.api.start(server.id)
        return _endpoints(engine, lab)


def bundle(lab: Inventory, architecture: str) -> bytes:
    """The agent with all that it needs, for hosts of this architecture: a root directory, as a .tar.gz."""
    variables = _variables(lab) | {"TESTBED_LAB_ARCHITECTURE": architecture}
    with connect() as engine:
        compose.run_for_lab(engine, lab.project, ["build", "bundle"], variables, compose.BUILD_NEEDS)
        container = engine.client.api.create_container(f"{lab.project}-bundle-{architecture}", ["true"])["Id"]
        try:
            return engine.read_bytes(container, "/bundle.tar.gz")
        finally:
            engine.client.api.remove_container(container)


def _endpoints(engine: Engine, lab: Inventory) -> Endpoints:
    endpoints = life_cycle.answering(engine, lab.project)
    return replace(endpoints, identity=f"lab {lab.name}, served by {endpoints.identity}")


def _variables(lab: Inventory) -> dict[str, str]:
    return {
        "TESTBED_LAB_ADDRESS": lab.address,
        "TESTBED_LAB_BROKER_PORT": str(lab.broker_port),
        "TESTBED_LAB_REGISTRY_PORT": str(lab.registry_port),
        "TESTBED_LAB_PRIVATE": str(lab.private),
        "TESTBED_LAB_INVENTORY": _outline(lab),
        "TESTBED_LAB_CREDENTIALS": "",
    }


def _outline(lab: Inventory) -> str:
    """Changes with anything in the inventory that a run depends on."""
    hosts = sorted((host.name, sorted(host.labels)) for host in lab.hosts)
    return _digest([lab.address, lab.broker_port, lab.registry_port, hosts])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
