"""A lab of three hosts, deployed over SSH. The tests share it, and the last one removes it."""

import asyncio
import json
import ssl
import subprocess
import time

import aiomqtt
import pytest
import urllib3

import testbed
from testbed import stack
from testbed.invariants import violations
from testbed.lab.credentials import load_credentials
from testbed.lab.inventory import read_inventory
from tests.testbed.lab.rig import agents, cli, eventually, host_image, run, set_wall_clock, small_scenario
from workloads.errors import InputError, PlatformError

HOSTS = {"pi-1": {"labels": ["gpu"]}, "pi-2": {"user": "pi"}, "pi-3": {}}
RESTART = "systemctl daemon-reload; systemctl restart edge-testbed-agent"


@pytest.fixture(scope="module")
def hosts(shelf, add_host):
    """Both clocks of pi-3 are an hour ahead."""
    image = host_image()
    made = {name: add_host(name, image, 3600 * (name == "pi-3")) for name in HOSTS}
    for name in HOSTS:
        shelf.wait_for(name)
    set_wall_clock(shelf, "pi-3", "+1h")
    return made


@pytest.fixture(scope="module")
def lab(shelf, hosts):
    inventory = shelf.inventory(HOSTS)
    assert cli("lab", "deploy", inventory).count("installed: free") == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTBED_LAB", str(inventory))
        yield read_inventory(inventory)


def test_a_host_whose_key_is_unknown_or_changed_is_not_entered(shelf, hosts):
    inventory = shelf.inventory({"pi-1": {"known_hosts": "other"}}, "strange")
    check = ["lab", "check", inventory, "--host", "pi-1"]
    assert "host key is unknown" in cli(*check, status=1)
    assert "none; the agent brings its own" in cli(*check, "--accept-new-keys")
    (shelf.folder / "other").write_text(f"{hosts['pi-1'].address} {(shelf.folder / 'user.pub').read_text()}")
    assert "host key has changed" in cli(*check, "--accept-new-keys", status=1)


def test_check_covers_this_machine_too(shelf, hosts, new_project, monkeypatch):
    monkeypatch.setenv("TESTBED_PROJECT", new_project())
    inventory = shelf.inventory({"pi-1": {}}, "elsewhere")
    inventory.write_text(inventory.read_text().replace(f'"{shelf.address}"', f'"{shelf.prefix}.250"'))
    statuses = [tuple(line.split()[:2]) for line in cli("lab", "check", inventory, status=1).splitlines()]
    assert {("failed", "address"), ("ok", "shaping"), ("ok", "cgroups")} <= set(statuses)


def test_one_hosts_clocks_are_an_hour_ahead(lab, shelf):
    """As its agent sees them."""
    script = """
        pid=$(systemctl show --value --property MainPID edge-testbed-agent)
        faked=$(grep -z -e FAKE -e LD_ /proc/$pid/environ | xargs -0)
        nsenter --target $pid --mount --root busybox env $faked \\
            /opt/venv/bin/python -c 'import time; print(time.time(), time.monotonic())'
    """
    here = time.time(), time.monotonic()
    for there, ours in zip(shelf.ssh("pi-3", script).split(), here, strict=True):
        assert 3600 <= float(there) - ours < 3900


@pytest.mark.parametrize("policy", ["ilr-sa", "gru-sac", "sjf-qmw"])
def test_policies_run_on_all_hosts_whatever_their_clocks(lab, tmp_path, policy):
    scenario, weights = small_scenario(), None
    if policy == "gru-sac":
        testbed.train(scenario, policy, weights := tmp_path / "weights.npz", episodes=1, evaluate=1)
    result = testbed.run(scenario, policy, weights=weights)
    assert list(result.tasks.status) == ["done"] * 12
    assert violations(result) == []
    assert sorted(agent["id"] for agent in result.info["agents"].values()) == list(HOSTS)
    real = result.info["real_bytes"]
    assert real["counted_by_tc"] >= real["blobs"] > 0
    # An hour of real time would be 180,000 s.
    assert 0 <= result.tasks.start.min() <= result.tasks.end.max() < 30_000


def test_nodes_bind_to_hosts_and_take_their_size(lab, shelf, hosts):
    port = hosts["pi-2"].port
    run("tc", "qdisc", "add", "dev", port, "root", "tbf", "rate", "16mbit", "burst", "16kb", "limit", "1mb")
    nodes = [
        {"name": "any"},
        {"name": "slow", "hosts": ["pi-2"], "bandwidth": "measured"},
        {"name": "big", "labels": ["gpu"], "cpu": "host", "memory": "host"},
    ]
    try:
        scenario = testbed.load_scenario(small_scenario(nodes, tasks=3))
    finally:
        run("tc", "qdisc", "delete", "dev", port, "root")
    _, slow, big = scenario.nodes
    cores, kilobytes = shelf.ssh(
        "pi-1", "getconf _NPROCESSORS_ONLN; grep -m1 -o '[0-9]*' /proc/meminfo"
    ).split()
    assert (big.host, big.cpu, big.memory) == ("pi-1", int(cores), int(kilobytes) * 1024)
    # 2 MB/s on the wire is 4 MB/s at this scale. A busy machine can only make it less.
    assert not slow.shaped
    assert 0 < slow.bandwidth < 4e6
    assert json.loads((lab.private / "links.json").read_text())["hosts"].keys() == {"pi-2"}
    played = testbed.run(scenario, "round-robin").info["agents"]
    assert {node: agent["id"] for node, agent in played.items()} == {
        "any": "pi-3",
        "slow": "pi-2",
        "big": "pi-1",
    }
    with pytest.raises(InputError, match="has 4 nodes, and there are hosts for 3"):
        testbed.run(small_scenario(4), "round-robin")


def test_each_host_has_its_own_calibration(lab):
    calibration = testbed.calibrate()
    assert list(calibration.kinds) == list(HOSTS)
    assert calibration.stack.startswith(f"lab {lab.name}")


def test_latency_is_applied_or_else_refused_before_the_run(lab, tmp_path):
    scenario = small_scenario([{"name": "far", "latency": 10}], tasks=1)
    if not subprocess.run(
        ["unshare", "--net", "tc", "qdisc", "add", "dev", "lo", "root", "netem"]
    ).returncode:
        assert testbed.run(scenario, "round-robin").tasks.pull_seconds.min() >= 10
        return
    with pytest.raises(PlatformError, match="modprobe sch_netem"):
        testbed.run(scenario, "round-robin", out=tmp_path / "out")
    assert testbed.Result.load(tmp_path / "out").tasks.start.isna().all()


def test_the_agent_is_small_and_alone(lab, shelf):
    script = """
        cd /opt/edge-testbed/*/opt/venv/lib/python3.11/site-packages && echo *.dist-info
        for pid in $(grep -l edge-testbed-agent /proc/[0-9]*/cgroup | cut -d/ -f3); do
            grep ^Pss: /proc/$pid/smaps_rollup
        done
    """
    libraries, *memories = shelf.ssh("pi-1", script).splitlines()
    names = {name.split("-")[0] for name in libraries.split()}
    assert names == {"aiomqtt", "isal", "msgspec", "paho_mqtt", "psutil", "urllib3", "zstandard"}
    assert 0 < sum(int(line.split()[1]) for line in memories) * 1024 < 50e6


@pytest.fixture(scope="module")
def tls(lab):
    return ssl.create_default_context(cadata=load_credentials(lab).tls.authority)


@pytest.fixture(scope="module")
def passwords(lab):
    return load_credentials(lab).passwords | {"controller": stack.ensure(3).password}


def assert_refused(lab, tls, user, password):
    async def attempt():
        async with aiomqtt.Client(
            lab.address, lab.broker_port, tls_context=tls, username=user, password=password
        ):
            pass

    with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
        asyncio.run(attempt())
    headers = urllib3.make_headers(basic_auth=f"{user}:{password}") if user else {}
    with urllib3.PoolManager(ssl_context=tls, headers=headers) as pool:
        assert pool.request("GET", f"https://{lab.address}:{lab.registry_port}/v2/").status == 401


@pytest.mark.parametrize(
    ("user", "owner"), [(None, None), ("node.pi-2", "pi-1"), ("controller", "pi-1"), ("controller",) * 2]
)
def test_the_lab_address_admits_only_a_host_with_its_own_password(lab, tls, passwords, user, owner):
    assert_refused(lab, tls, user, passwords.get(owner))


def test_nothing_on_the_lab_address_answers_without_tls(lab, engine, passwords):
    published = {
        (port["IP"], port["PrivatePort"], row["Labels"]["com.docker.compose.service"])
        for row in engine.client.api.containers(
            filters={"label": f"com.docker.compose.project={lab.project}"}
        )
        for port in row["Ports"]
        if "IP" in port
    }
    assert published == {
        *((lab.address, 8883, "broker"), (lab.address, 5000, "registry")),
        *(("127.0.0.1", 1883, "broker"), ("127.0.0.1", 5000, "registry-push")),
    }

    async def attempt():
        login = {"username": "node.pi-1", "password": passwords["pi-1"]}
        async with aiomqtt.Client(lab.address, lab.broker_port, timeout=1, **login):
            pass

    with pytest.raises(aiomqtt.MqttError):
        asyncio.run(attempt())
    assert urllib3.request("GET", f"http://{lab.address}:{lab.registry_port}/v2/").status == 400


def test_a_host_can_read_the_registry_but_not_write_it(lab, tls, passwords):
    headers = urllib3.make_headers(basic_auth=f"node.pi-1:{passwords['pi-1']}")
    with urllib3.PoolManager(ssl_context=tls, headers=headers) as pool:
        registry = f"https://{lab.address}:{lab.registry_port}/v2/"
        assert pool.request("GET", registry).status == 200
        for method, path in (
            ("POST", "x/blobs/uploads/"),
            ("PUT", "x/manifests/1"),
            ("DELETE", "x/manifests/1"),
        ):
            assert pool.request(method, registry + path).status == 405
        assert pool.request("POST", f"{stack.ensure(3).registry}/v2/x/blobs/uploads/").status == 401


def test_a_host_speaks_only_for_itself(lab, shelf, tls, passwords):
    """With pi-1's password, and posing as pi-2 in every other way."""
    broker = stack.broker_of(stack.ensure(3))
    shelf.ssh("pi-1", "systemctl stop edge-testbed-agent")

    async def heard(client, last):
        topics = []
        async for message in client.messages:
            topics += [message.topic.value] * (message.payload == b"test")
            if last in topics:
                return topics

    async def exchange():
        def host(name, identifier):
            login = {"username": f"node.{name}", "password": passwords[name], "identifier": identifier}
            return aiomqtt.Client(lab.address, lab.broker_port, tls_context=tls, **login)

        local = "127.0.0.1", int(broker.url.rpartition(":")[2])
        async with (
            asyncio.timeout(60),
            aiomqtt.Client(*local, username=broker.username, password=broker.password) as controller,
            host("pi-1", "node.pi-2") as impostor,
        ):
            for client in (controller, impostor):
                await client.subscribe("#", qos=1)
            for member in ("node/pi-2", "sender/registry", "node/pi-1"):
                for leaf in ("down", "status", "up"):
                    await impostor.publish(f"{member}/{leaf}", b"test", qos=1)
            reported = await heard(controller, "node/pi-1/up")
            for name in ("pi-2", "pi-1"):
                await controller.publish(f"node/{name}/down", b"test", qos=1)
            return reported, await heard(impostor, "node/pi-1/down")

    def log():
        return shelf.ssh("pi-2", "journalctl --sync; journalctl -u edge-testbed-agent -o cat")

    before = log()
    try:
        assert asyncio.run(exchange()) == (["node/pi-1/status", "node/pi-1/up"], ["node/pi-1/down"])
    finally:
        shelf.ssh("pi-1", RESTART)
    # pi-2 stayed connected, and of the two commands only the controller's reached it.
    news = eventually(lambda: log().removeprefix(before), "pi-2 gets the controller's message")
    assert [line.split(":")[0] for line in news.splitlines()] == ["dropped a message on node/pi-2/down"]


def test_a_host_behind_nat_is_refused(lab, shelf, hosts, need_tools):
    need_tools("iptables")
    outside = f"{shelf.prefix}.200"
    rule = f"POSTROUTING -t nat -p tcp --dport {lab.registry_port} -j SNAT --to-source {outside}"
    hosts["pi-2"].in_network(f"ip address add {outside}/32 dev eth0", f"iptables -A {rule}")
    try:
        shelf.ssh("pi-2", RESTART)
        with pytest.raises(PlatformError, match=f"pi-2 is at {hosts['pi-2'].address}.* NAT"):
            testbed.run(small_scenario(), "round-robin")
    finally:
        hosts["pi-2"].in_network(f"iptables -D {rule}")
        shelf.ssh("pi-2", RESTART)


def test_an_agent_comes_back_after_a_power_cut(lab, hosts):
    boot = agents()["pi-1"].boot
    hosts["pi-1"].switch_on()
    assert agents(lambda found: "pi-1" in found and found["pi-1"].boot != boot)["pi-1"].boot != boot
    assert testbed.run(small_scenario(tasks=3), "round-robin").summary["done"] == 3


def test_an_older_agent_is_refused_until_it_is_upgraded(lab, shelf):
    shelf.ssh(
        "pi-2",
        f"""
        cd /opt/edge-testbed && release=$(ls) && mv $release old && echo old >/etc/edge-testbed/stamp
        sed -i 's/^Version: .*/Version: 0.0.1/' old/opt/testbed/*.dist-info/METADATA
        sed -i s/$release/old/ /etc/systemd/system/edge-testbed-agent.service
        {RESTART}
        """,
    )
    with pytest.raises(PlatformError, match=r"pi-2 runs edge-testbed 0\.0\.1 .* `testbed lab upgrade`"):
        testbed.run(small_scenario(), "round-robin")
    assert "It runs edge-testbed 0.0.1" in cli("lab", "status", status=1)
    upgraded = cli("lab", "upgrade")
    assert [line.split()[2] for line in upgraded.splitlines()[-3:]] == [
        "unchanged:",
        "updated:",
        "unchanged:",
    ]
    assert "old" not in shelf.ssh("pi-2", "ls /opt/edge-testbed")


def test_a_host_that_leaves_the_inventory_is_shut_out(lab, shelf, tls, passwords):
    cli("lab", "remove", "--host", "pi-3")
    assert "It has no agent" in cli("lab", "status", status=1)
    inventory = shelf.inventory({name: HOSTS[name] for name in ("pi-1", "pi-2")})
    assert "testbed lab deploy" in cli("--lab", inventory, "up", status=1)
    assert cli("lab", "deploy").count("unchanged: free") == 2
    assert_refused(lab, tls, "node.pi-3", passwords["pi-3"])


def test_remove_leaves_nothing(lab, shelf, engine):
    cli("lab", "remove")
    left = """
        find /opt /etc /var/lib -path '*edge-testbed*' ! -path '*.service.d*' ! -path /var/lib/edge-testbed
        grep -l 'edge-testbed-agent' /proc/[0-9]*/cgroup || true
    """
    assert [shelf.ssh(name, left) for name in HOSTS] == [""] * 3
    assert engine.containers(lab.project) == []
    assert not lab.private.exists()
