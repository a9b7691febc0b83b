"""The runtime's checks, in the node image on this machine's kernel."""

import json
from pathlib import Path

import pytest
from docker.types import Mount

from tests.node_agent.runtime.in_node import CHECKS

pytestmark = pytest.mark.engine

TESTS = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def failures(engine, node_image):
    container = engine.client.containers.run(
        node_image,
        ["python", "-m", "tests.node_agent.runtime.in_node", "/store"],
        cap_add=["SYS_ADMIN"],
        cgroupns="private",
        security_opt=["apparmor=unconfined", "seccomp=unconfined"],
        network_mode="none",
        volumes=[f"{TESTS}:/opt/testbed/tests:ro"],
        mounts=[Mount("/store", None)],
        detach=True,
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


def test_node_without_its_rights_says_what_it_needs(engine, node_image):
    script = (
        "import pathlib; from node_agent.runtime import Runtime\n"
        "runtime = Runtime(pathlib.Path('/tmp/runtime')); runtime.prepare(); print(runtime.problems())"
    )
    output = engine.client.containers.run(
        node_image, ["python", "-c", script], network_mode="none", remove=True
    )
    assert b"CAP_SYS_ADMIN" in output
