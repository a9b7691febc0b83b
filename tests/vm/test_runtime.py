"""The runtime's checks on cgroup v2 and Debian's kernel: in the node image, and as a systemd service."""

import json

import pytest

from tests.node_agent.runtime.in_node import CHECKS

pytestmark = [pytest.mark.vm, pytest.mark.engine]

IN_NODE = "-m tests.node_agent.runtime.in_node"


@pytest.fixture(scope="module")
def failures(vm, node_image):
    return json.loads(
        vm.run(f"""
            docker run --rm --network none --cap-add SYS_ADMIN --cap-add NET_ADMIN --cgroupns private \\
                --security-opt apparmor=unconfined --security-opt seccomp=unconfined \\
                --volume /store --volume /checkout/tests:/opt/testbed/tests:ro \\
                {node_image} python {IN_NODE} /store
        """)
    )


@pytest.fixture(scope="module")
def python(vm, node_image):
    """A command for the machine's own Python, with the node's libraries."""
    vm.run(f"""
        container=$(docker create {node_image})
        docker cp $container:/opt/venv /opt/
        docker cp $container:/opt/testbed /opt/
        docker rm $container
    """)
    return "env PYTHONPATH=/opt/testbed:/checkout /opt/venv/bin/python"


def test_machine_has_only_cgroup_v2(vm):
    assert vm.run("stat -f -c %T /sys/fs/cgroup") == "cgroup2fs\n"


@pytest.mark.parametrize("name", CHECKS)
def test_in_the_node_image(failures, name):
    if failures[name]:
        pytest.fail(failures[name], pytrace=False)


def test_as_a_service_on_a_bare_host(vm, python):
    names = [
        "host_enforces_everything",
        "burn_consumes_its_work_under_the_quota",
        "oom_of_a_child_ends_the_task",
        "reset_ends_everything",
    ]
    mounts = vm.run("cat /proc/1/mounts")
    service = "systemd-run --quiet --pipe --wait --property=Delegate=yes"
    output = vm.run(f"{service} {python} {IN_NODE} /var/lib/node {' '.join(names)}")
    assert json.loads(output) == dict.fromkeys(names)
    assert vm.run("cat /proc/1/mounts") == mounts
    assert vm.run("find /sys/fs/cgroup -name 'testbed-*'") == ""


def test_a_shared_cgroup_is_left_alone(vm, python):
    output = vm.run(f"{python} {IN_NODE} /var/lib/guest hold_at_the_floors")
    assert "Delegate=yes" in json.loads(output)["hold_at_the_floors"]
    assert vm.run("cat /proc/self/cgroup") == "0::/system.slice/obey.service\n"
