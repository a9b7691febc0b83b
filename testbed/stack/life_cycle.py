"""Bring a stack to what a run needs, disturbing nothing that another run is using."""

import fcntl
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from docker.errors import NotFound

from testbed.lab.inventory import chosen_lab
from testbed.stack import compose
from testbed.stack.endpoints import Endpoints, from_environment, from_secrets, wait_until_answering
from testbed.stack.engine import Container, Engine, connect
from testbed.stack.fingerprint import fingerprint
from workloads.errors import InputError, PlatformError

DEFAULT_PROJECT = "edge-testbed"  # as in the root compose.yaml
SERVERS = ("broker", "registry", "registry-push")
SERVICES = (*SERVERS, "node")
# A Linux bridge has 1,023 ports.
MAX_NODES = 1000

Progress = Callable[[str], None]


def project_name(project: str | None = None) -> str:
    name = project or os.environ.get("TESTBED_PROJECT") or DEFAULT_PROJECT
    if not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name):
        raise InputError(
            f'project "{name}": a stack\'s name (TESTBED_PROJECT) is made of lowercase letters and digits, '
            'with a single "-" or "_" between them'
        )
    return name


def ensure(nodes: int, project: str | None = None, progress: Progress = lambda _: None) -> Endpoints:
    """A running stack of the installed source, with at least `nodes` agents started.

    The broker and the registry answer on return; new agents announce themselves a moment later.
    In the stack's own controller container, or the lab that TESTBED_LAB names, the pool is used as it is.
    """
    if endpoints := from_environment():
        wait_until_answering(endpoints)
        return endpoints
    if lab := chosen_lab():
        from testbed.lab.servers import reach

        return reach(lab, progress)
    if not 1 <= nodes <= MAX_NODES:
        raise InputError(f"A stack on one machine has 1 to {MAX_NODES:,} nodes, not {nodes:,}.")
    project = project_name(project)
    with connect() as engine, one_at_a_time(project, progress):
        _converge(engine, project, nodes, progress)
        return answering(engine, project)


def answering(engine: Engine, project: str) -> Endpoints:
    """The endpoints of servers that have been started, once they answer."""
    servers = _running_servers(engine, project)
    endpoints = from_secrets(
        f"mqtt://127.0.0.1:{servers['broker'].published_port}",
        f"http://127.0.0.1:{servers['registry-push'].published_port}",
        lambda name: engine.read(servers["broker"], f"/secrets/controller/{name}"),
    )
    wait_until_answering(endpoints, lambda: _running_servers(engine, project))
    return endpoints


def down(project: str | None = None) -> None:
    """Remove the stack with its credentials, pushed images and layer stores. Built images stay."""
    project = project_name(project)
    with connect() as engine, one_at_a_time(project, lambda _: None):
        volumes = {volume for container in engine.containers(project) for volume in container.volumes}
        compose.down(engine, project)
        # Compose overlooks an anonymous volume that a container inherited from the one it replaced.
        for volume in volumes:
            with suppress(NotFound):
                engine.client.api.remove_volume(volume)


def _converge(engine: Engine, project: str, nodes: int, progress: Progress) -> None:
    containers = [c for c in engine.containers(project) if c.service in SERVICES]
    running = [c.service for c in containers if c.running]
    pool = max(nodes, sum(c.service == "node" for c in containers))
    current = bool(containers) and built_from_this_source(engine, containers)
    if current and set(SERVERS) <= set(running) and running.count("node") >= nodes:
        return
    if current:
        # The name may since have gone to a build of other source, and new nodes must match the old.
        engine.client.api.tag(containers[0].image, compose.node_image(project))
    else:
        _refuse_if_in_use(engine, project)
        progress(compose.BUILDING)
        compose.build(engine, project)
        _refuse_if_in_use(engine, project)
    progress(f"Starting the stack with {pool} node{'s' * (pool > 1)}")
    compose.up(engine, project, list(SERVICES), pool, recreate=not current)


def built_from_this_source(engine: Engine, containers: list[Container]) -> bool:
    installed = fingerprint(compose.sources())
    one_per_image = {container.image: container for container in containers}.values()
    return all(engine.read(c, "/opt/testbed/fingerprint").strip() == installed for c in one_per_image)


def in_use(engine: Engine, project: str) -> bool:
    """Controllers, and they alone, reach the broker's plain port by the control network."""
    for broker in (c for c in engine.containers(project) if c.service == "broker" and c.running):
        address = f"{broker.addresses[f'{project}_control']}:1883"
        if engine.execute(broker, ["ss", "-Htn", "state", "established", "src", address]).strip():
            return True
    return False


def _refuse_if_in_use(engine: Engine, project: str) -> None:
    if in_use(engine, project):
        raise PlatformError(
            f'The stack "{project}" was built from other source than is installed here, and a run is '
            "using it. Wait for that run, or set TESTBED_PROJECT to start a second stack."
        )


def _running_servers(engine: Engine, project: str) -> dict[str, Container]:
    servers = {c.service: c for c in engine.containers(project) if c.service in SERVERS}
    for name, server in servers.items():
        if not server.running:
            raise PlatformError(
                f"The stack's {name} stopped:\n{engine.last_words(server)}\n"
                "Run `testbed doctor`, or `testbed down` to start anew."
            )
    return servers


@contextmanager
def one_at_a_time(project: str, progress: Progress) -> Iterator[None]:
    """Two Compose commands on one project would race to create the same containers."""
    path = Path(tempfile.gettempdir(), f"testbed-{os.getuid()}-{project}.lock")
    with open(os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("Waiting for another command that is changing the stack")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
