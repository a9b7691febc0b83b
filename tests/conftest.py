import os
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from workloads.errors import PlatformError

# Its reaper is an image to pull; the fixtures clean up by themselves.
os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
# Tests never go to the user's own lab.
os.environ.pop("TESTBED_LAB", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Never the user's own stack. `make test` removes what a killed run left under this prefix.
TEST_PROJECT = "testbed-test"


def missing(reason):
    """What a developer's machine may lack, CI must have."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def need_tools():
    """Call with the names of the programs that a test runs. scripts/test.sh lists their packages."""

    def need(*programs):
        absent = [program for program in programs if not shutil.which(program)]
        if absent:
            missing(f"needs {', '.join(absent)}, which `make test` installs")

    return need


@pytest.fixture(scope="session")
def engine():
    """The Docker engine, to which DOCKER_HOST then leads every client."""
    from testbed.stack.engine import connect

    with pytest.MonkeyPatch.context() as patch:
        try:
            with connect() as found:
                if host := found.environment.get("DOCKER_HOST"):
                    patch.setenv("DOCKER_HOST", host)
                patch.setenv("TESTBED_BASE_IMAGE", found.base_image())
                yield found
        except PlatformError as error:
            missing(str(error))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The marker and the fixture imply each other, so `-m "not engine"` needs no Docker."""
    for item in items:
        if "engine" in item.fixturenames:
            item.add_marker("engine")
        elif item.get_closest_marker("engine"):
            item.fixturenames.insert(0, "engine")


@pytest.fixture(scope="session")
def node_image(engine):
    """The name of the node image, built from this checkout."""
    from testbed.stack import compose

    return compose.build(engine, TEST_PROJECT)


@pytest.fixture(scope="session")
def new_project(engine):
    """Call for the name of a stack of one's own, which is removed when the session ends."""
    from testbed.stack import down

    projects = []

    def new():
        projects.append(f"{TEST_PROJECT}-{uuid.uuid4().hex[:8]}")
        return projects[-1]

    yield new
    for project in projects:
        down(project)
        for image in (f"{project}-node", f"{project}-controller"):
            if engine.has_image(image):
                engine.client.api.remove_image(image, noprune=True)


@pytest.fixture(scope="session")
def stack(new_project):
    """The endpoints of a stack of at least two nodes, which TESTBED_PROJECT names for every command."""
    from testbed.stack import ensure

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTBED_PROJECT", new_project())
        yield ensure(2)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout. They are not ours to ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
