"""An arm64 machine, a host with systemd and a host with Docker, in one lab. Run with `make test-lab`."""

from pathlib import Path

import pytest

import testbed
from testbed.invariants import violations
from testbed.lab.inventory import read_inventory
from tests.testbed.lab import arm_host
from tests.testbed.lab.rig import agents, cli, host_image, run, small_scenario

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
HOSTS = {"arm": {}, "nuc": {}, "box": {"runtime": "docker"}}
# An engine inside a container, with no network to manage.
ENGINE = """
mkdir -p /etc/docker
echo '{"bridge": "none", "iptables": false, "ip-forward": false}' >/etc/docker/daemon.json
systemctl reset-failed
systemctl restart docker
"""


@pytest.fixture(scope="module")
def lab(shelf, add_host, cleanup, need_tools, engine):
    need_tools(*arm_host.TOOLS)
    cleanup.enter_context(arm_host.arm_host(shelf, "arm"))
    add_host("nuc", host_image())
    box = add_host("box", host_image("docker.io"))
    for name in HOSTS:
        shelf.wait_for(name, 900)
    shelf.ssh("box", ENGINE + "mkdir -p /usr/local/lib/docker/cli-plugins")
    box.copy(compose_plugin(), "/usr/local/lib/docker/cli-plugins/docker-compose")
    shelf.ssh("arm", "date --set @1000")
    inventory = shelf.inventory(HOSTS)
    assert cli("lab", "deploy", inventory).count("installed: free") == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTBED_LAB", str(inventory))
        yield read_inventory(inventory)


def compose_plugin():
    found = run("docker", "info", "--format", "{{range .ClientInfo.Plugins}}{{.Path}}\n{{end}}").split()
    return next(Path(path).resolve() for path in found if path.endswith("docker-compose"))


def test_architectures_mix_in_one_run_though_one_host_is_in_1970(lab, shelf):
    assert shelf.ssh("arm", "uname -m; date +%Y; stat -f -c %T /sys/fs/cgroup").split() == [
        "aarch64",
        "1970",
        "cgroup2fs",
    ]
    result = testbed.run(
        small_scenario([{"name": name, "hosts": [name]} for name in HOSTS], 6), "round-robin"
    )
    assert list(result.tasks.status) == ["done"] * 6
    assert violations(result) == []
    platforms = {node: agent["platform"] for node, agent in result.info["agents"].items()}
    assert platforms == {"arm": "linux/arm64", "nuc": "linux/amd64", "box": "linux/amd64"}
    assert agents()["arm"].context["agent_memory"] < 50e6


@pytest.mark.parametrize("host", ["arm", "box"])
def test_a_memory_limit_holds(lab, tmp_path, host):
    (tmp_path / "tasks.csv").write_text(
        "task,image,arrival,duration,cpu,memory_mb,command\n"
        "fits,app-1,0,1,1,32,dd if=/dev/zero of=/dev/null bs=1M count=1\n"
        "too-big,app-1,0,1,1,32,dd if=/dev/zero of=/dev/null bs=64M count=1\n"
    )
    more = {"workload": {"file": str(tmp_path / "tasks.csv")}, "scale": {"size": 0.01}}
    result = testbed.run(small_scenario([{"name": "n", "hosts": [host]}], **more), "round-robin")
    assert list(result.tasks.status) == ["done", "oom"]


@pytest.mark.parametrize("blow", ["systemctl kill --signal KILL edge-testbed-agent", "systemctl reboot"])
def test_the_agent_comes_back(lab, shelf, blow):
    boot = agents()["arm"].boot
    shelf.ssh("arm", f"systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1s {blow}")
    assert agents(lambda found: "arm" in found and found["arm"].boot != boot, 900)["arm"].boot != boot
    assert testbed.run(small_scenario(tasks=3), "round-robin").summary["done"] == 3


def test_remove_leaves_nothing_in_docker(lab, shelf):
    cli("lab", "remove")
    assert shelf.ssh("box", "docker ps -aq; docker images -q; docker volume ls -q") == ""
    assert shelf.ssh("arm", "find /opt /etc /var/lib /sys/fs/cgroup -name '*edge-testbed*'") == ""
