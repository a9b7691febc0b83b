"""The runtime's checks, in the node image on this machine's kernel."""

import json
from pathlib import Path

import pytest
from docker.types import Mount

from tests.node_agent.runtime.in_node import CHECKS

pytestmark = pytest.mark.engine

TESTS = Path(__file__).resolve().parents[2]
RIGHTS = {
    "cap_add": ["SYS_ADMIN", "NET_ADMIN"],
    "cgroupns": "private",
    "security_opt": ["apparmor=unconfined", "seccomp=unconfined"],
}


@pytest.fixture(scope="module")
def failures(engine, node_image):
    container = engine.client.containers.run(
        node_image,
        ["python", "-m", "tests.node_agent.runtime.in_node", "/store"],
        network_mode="none",
        volumes=[f"{TESTS}:/opt/testbed/tests:ro"],
        mounts=[Mount("/store", None)],
        detach=True,
        **RIGHTS,
    )
    try:
        assert container.wait()["StatusCode"] == 0, container.logs().decode()
        return json.loads(container.logs(stderr=False))
    finally:
        container.remove(v=True, force=True)


@pytest.mark.parametrize("name", CHECKS)
def test_check(failures, name):
    if failures[name]:
        pytest.fail(failures[name], pytrace=False)


@pytest.mark.parametrize(
    ("options", "remedy"), [({}, "lacks CAP_NET_ADMIN, CAP_SYS_ADMIN"), (RIGHTS, "a volume")]
)
def test_node_says_what_it_needs(engine, node_image, options, remedy):
    script = (
        "import pathlib; from node_agent.runtime import Runtime\n"
        "runtime = Runtime(pathlib.Path('/tmp/runtime')); runtime.prepare(); print(runtime.problems())"
    )
    if options and engine.client.info()["Driver"] not in ("overlay2", "overlayfs"):
        pytest.skip("this engine's containers are not on overlayfs")
    output = engine.client.containers.run(
        node_image, ["python", "-c", script], network_mode="none", remove=True, **options
    )
    assert remedy in output.decode()
