"""Real tc in namespaces of the tests' own. A busy host only slows a transfer, so times have lower bounds."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from registry import shaping, tc
from registry.shaping import Counters, Link, Shaper
from tests.registry.conftest import needs_root
from tests.registry.rig import REGISTRY_ADDRESS, network, run
from workloads.errors import InputError, PlatformError
from workloads.units import rate

pytestmark = needs_root

A, B = "10.77.0.2", "10.77.0.3"
MB = 10**6
# A megabyte would take three hours, so one that arrives has bypassed the link.
CRAWL = 100


@pytest.fixture
def nodes(need_tools):
    need_tools("tc", "ip")
    with network(2) as (sender, nodes), sender.entered():
        yield nodes


@pytest.fixture
def shaper(nodes):
    return Shaper()


@contextmanager
def connection(node, port=0):
    """The sender's and the node's end."""
    with socket.create_server((REGISTRY_ADDRESS, 0)) as server:
        with node.entered():
            near = socket.create_connection(server.getsockname(), 60, ("", port))
        with near, server.accept()[0] as far:
            far.settimeout(60)
            yield far, near


def transfer(source, sink, size):
    with ThreadPoolExecutor(1) as pool:
        start = time.monotonic()
        pool.submit(source.sendall, bytes(size))
        while size:
            size -= len(sink.recv(size))
        return time.monotonic() - start


def send(node, size, port=0):
    with connection(node, port) as ends:
        return transfer(*ends, size)


def shaped():
    return "htb" in run("tc qdisc show dev eth0")


def test_an_idle_link_lets_no_burst_through(shaper, nodes):
    shaper.configure("run", {A: Link(rate("10 Mbit/s"))})
    with connection(nodes[A]) as ends:
        time.sleep(1)
        assert transfer(*ends, MB) > 0.79


def test_only_the_direction_of_a_pull_and_only_to_known_nodes_is_limited(shaper, nodes):
    shaper.configure("run", {A: Link(100_000)}, uplink=100_000)
    with connection(nodes[A]) as (sender, node):
        transfer(node, sender, MB)
    send(nodes[B], MB)
    assert shaper.counters("run")[A].payload_bytes < 50_000
    assert send(nodes[A], 50_000) > 0.4


def test_the_kernel_is_given_the_payload_rate_in_bits(shaper):
    shaper.configure("run", {A: Link(rate("1 Gbps")), B: Link(rate("125 MB/s"))})
    # 1000 Mbit/s * 1514 / 1448, as tc rounds it.
    assert re.findall(r"ceil (\w+)", run("tc class show dev eth0")) == ["1045Mbit"] * 2


def test_the_rate_follows_the_devices_mtu(nodes):
    run("ip link set eth0 mtu 1052")
    Shaper().configure("run", {A: Link(MB)})
    assert "ceil 8528Kbit" in run("tc class show dev eth0")  # 8000 * 1066 / 1000


def test_routes_keep_their_gateway_and_use_cubic(nodes):
    run(f"ip route add default via {A}")
    Shaper()
    routes = run("ip route")
    assert f"default via {A} dev eth0" in routes
    assert routes.count("congctl cubic") == len(routes.splitlines()) == 2


def test_nodes_share_the_uplink(shaper, nodes):
    shaper.configure("run", {A: Link(10 * MB), B: Link(None)}, uplink=2 * MB)
    start = time.monotonic()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: send(node, MB // 2), nodes.values()))
    assert time.monotonic() - start > 0.48


@pytest.mark.parametrize("uplink", [None, 100 * MB])
def test_a_rate_changes_during_a_transfer_without_a_drop_or_a_burst(shaper, nodes, uplink):
    shaper.configure("run", {A: Link(20_000)}, uplink)
    with connection(nodes[A]) as ends, ThreadPoolExecutor() as pool:
        sending = pool.submit(transfer, *ends, 3 * MB)
        time.sleep(0.3)
        start, before = time.monotonic(), shaper.counters("run")[A].payload_bytes
        shaper.change("run", A, Link(4 * MB))
        sending.result(timeout=30)  # Unchanged, it would take 150 s.
        assert time.monotonic() - start > 0.98 * (3 * MB - before) / (4 * MB)
    assert set(re.findall(r"dropped (\d+)", run("tc -s qdisc show dev eth0"))) == {"0"}


@pytest.mark.parametrize("bandwidth", [None, 5 * MB])
def test_counters_give_each_nodes_payload(shaper, nodes, bandwidth):
    shaper.configure("run", {A: Link(bandwidth), B: Link(bandwidth)})
    with connection(nodes[A]) as (sender, node):
        transfer(sender, node, MB)
        counters = shaper.counters("run")
        # tcpi_bytes_sent, TCP's own count, which includes any retransmission.
        sent = int.from_bytes(sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 208)[200:], "little")
    assert counters[A].payload_bytes == pytest.approx(sent, rel=0.01)
    assert counters[A].wire_bytes > MB * 1514 / 1448
    assert counters[B] == Counters()


def test_a_lane_has_its_own_rate_and_counts_with_its_node(shaper, nodes):
    shaper.configure("run", {A: Link(CRAWL)}, uplink=CRAWL)
    shaper.open_lane("run", A, 20_000, 4 * MB)
    assert send(nodes[A], MB, port=20_000) > 0.24
    assert shaper.counters("run")[A].payload_bytes >= MB
    shaper.close_lane("run", A, 20_000)
    shaper.close_lane("run", A, 20_000)
    assert MB <= shaper.counters("run")[A].payload_bytes < 1.5 * MB
    assert run("tc class show dev eth0").count("class htb") == 2


def test_runs_coexist_and_a_later_one_takes_over_an_address(shaper, nodes):
    shaper.configure("stale", {A: Link(CRAWL), B: Link(None)}, uplink=50 * MB)
    shaper.open_lane("stale", A, 20_000, CRAWL)
    shaper.configure("new", {A: Link(None)})
    send(nodes[A], MB, port=20_000)
    assert shaper.counters("stale") == {B: Counters()}
    with pytest.raises(PlatformError, match="a later run took it"):
        shaper.change("stale", A, Link(CRAWL))
    shaper.remove("stale")
    assert shaper.counters("new")[A].payload_bytes >= MB
    assert run("tc class show dev eth0").count("class htb") == 1
    shaper.remove("new")
    assert not shaped()


def test_a_thousand_nodes(shaper, nodes):
    links = {f"10.77.{1 + n // 4}.{n % 4}": Link(CRAWL) for n in range(999)} | {A: Link(None)}
    shaper.configure("run", links, uplink=100 * MB)
    send(nodes[A], MB)
    counters = shaper.counters("run")
    assert len(counters) == 1000
    assert [address for address in counters if counters[address].packets] == [A]
    with pytest.raises(InputError, match="at most 1000"):
        shaper.configure("run", links | {B: Link(None)})


def test_a_new_shaper_removes_its_own_leftovers_only(shaper):
    shaper.configure("killed", {A: Link(MB)})
    Shaper().configure("next", {A: Link(MB)})
    Shaper().clear()
    assert not shaped()
    run("tc qdisc add dev eth0 root handle 1: htb")
    with pytest.raises(PlatformError):
        Shaper().configure("run", {A: Link(MB)})
    assert "htb 1:" in run("tc qdisc show dev eth0")


def test_a_missing_netem_is_refused_with_the_remedy(shaper, monkeypatch):
    real = shaping.run_tc

    def without_netem(commands, *options):
        return real([command.replace(" netem ", " absent ") for command in commands], *options)

    monkeypatch.setattr(shaping, "run_tc", without_netem)
    with pytest.raises(PlatformError, match="modprobe sch_netem"):
        shaper.configure("run", {A: Link(MB, latency=0.05)})
    assert not shaped()
    shaper.configure("run", {A: Link(MB)})
    assert not shaper.supports_netem()
    assert shaper.counters("run") == {A: Counters()}


def test_netem_gets_microseconds_and_per_cent():
    [command] = tc.set_queue(tc.Device("eth0", 1500), 0x800, Link(MB, 0.05, 0.002, 0.01), netem=True)
    assert "delay 50000us 2000us loss 1.000000%" in command


def test_an_interface_of_the_host_is_refused(nodes):
    run("ip link add own type bridge")
    for device in ("own", "lo"):
        with pytest.raises(PlatformError, match="belongs to the host"):
            Shaper(device)


@pytest.mark.parametrize("address", ["10.77.0.2\nqdisc", "::1", "pi-1"])
def test_an_address_stays_an_address(shaper, address):
    with pytest.raises(InputError, match="IPv4"):
        shaper.configure("run", {address: Link(MB)})
    assert not shaped()


@pytest.mark.parametrize("settings", [(0,), (-1,), (float("nan"),), (MB, -1), (MB, 0, 0, 5)])
def test_an_impossible_link_is_refused(settings):
    with pytest.raises(InputError):
        Link(*settings)
