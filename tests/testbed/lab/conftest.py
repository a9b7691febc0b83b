import os
from contextlib import ExitStack

import pytest

from testbed import stack
from testbed.lab.inventory import read_inventory
from tests.conftest import missing
from tests.testbed.lab import rig


@pytest.fixture(scope="module")
def cleanup():
    with ExitStack() as steps:
        yield steps


@pytest.fixture(scope="module")
def shelf(engine, need_tools, tmp_path_factory, cleanup):
    """A switch with no hosts yet. What a lab on it leaves in the engine is removed with it."""
    need_tools("ssh", "ssh-keygen", "ip", "nsenter")
    if os.geteuid():
        missing("needs root to wire up the hosts")
    # Paths with spaces and signs must get through ssh and Compose.
    (folder := tmp_path_factory.mktemp("lab") / "my $shelf's").mkdir()
    made = cleanup.enter_context(rig.shelf(folder))

    @cleanup.callback
    def remove_servers():
        if not (made.folder / "shelf.yaml").exists():
            return
        project = read_inventory(made.folder / "shelf.yaml").project
        stack.down(project)
        for image in (f"{project}-{name}" for name in ("node", "bundle-amd64", "bundle-arm64")):
            if engine.has_image(image):
                engine.client.api.remove_image(image, noprune=True)

    return made


@pytest.fixture(scope="module")
def add_host(shelf, cleanup):
    def add(name, image, clock_ahead=0):
        host = rig.ContainerHost(shelf, name, image, clock_ahead)
        cleanup.callback(host.discard)
        host.switch_on()
        return host

    return add
