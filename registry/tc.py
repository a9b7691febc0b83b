"""The `tc` commands behind shaped links, as pure functions.

The tree on the sender's interface:

    root (HTB; what no filter matches passes untouched)
    ├── a group's uplink ── a class for each of its nodes
    ├── a class for each node of a group without an uplink
    └── a class for each lane

A class's number also names its leaf qdisc and its filter.
"""

import math
import re
from dataclasses import dataclass
from ipaddress import IPv4Address

from workloads.errors import InputError

# Unusual, so that a leftover of ours can be told from somebody else's qdisc.
ROOT = "7e57:"
# u32 tries a bucket's filters in the order of their 12-bit numbers, so lanes get the lower ones.
LANE_NUMBERS = range(0x002, 0x800)
LINK_NUMBERS = range(0x800, 0xFFF)
UPLINK_NUMBERS = range(0x1000, 0x2000)
# Larger offloaded packets would pass as bursts; single ones would cost CPU.
GSO_SEGMENTS = 4
# Ethernet 14, IPv4 20, TCP with time stamps 32.
HEADER_BYTES = 66
MIN_RATE = 100.0
# Payload bytes per second that stand for "no limit".
MAX_RATE = 12.5e9
_ETHERNET_BYTES = 14
_QUEUE_PACKETS = 1000
# Makes up for a late timer on a busy host. After a pause it is a head start, shorter than a request takes.
_BURST_SECONDS = 0.002


@dataclass(frozen=True)
class Link:
    """The way from a sender to one node."""

    bandwidth: float | None
    """Payload bytes per second. None is unshaped, but counted."""
    latency: float = 0.0
    """Seconds added to the round trip."""
    jitter: float = 0.0
    """Seconds by which the latency varies either way."""
    loss: float = 0.0
    """The share of packets dropped, from 0 to 1."""

    def __post_init__(self) -> None:
        check_rate(self.bandwidth)
        if not (0 <= self.latency <= 60 and 0 <= self.jitter <= 60 and 0 <= self.loss <= 1):
            raise InputError(f"{self}: keep latency and jitter within 0 to 60 s, and loss within 0 to 1")

    @property
    def needs_netem(self) -> bool:
        return any((self.latency, self.jitter, self.loss))


@dataclass(frozen=True)
class Counters:
    """What has left for a node. The payload includes HTTP headers and retransmissions."""

    wire_bytes: int = 0
    packets: int = 0
    payload_bytes: int = 0

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(
            self.wire_bytes + other.wire_bytes,
            self.packets + other.packets,
            self.payload_bytes + other.payload_bytes,
        )


@dataclass(frozen=True)
class Device:
    name: str
    mtu: int

    @property
    def frame(self) -> int:
        return self.mtu + _ETHERNET_BYTES

    def wire_rate(self, payload_rate: float | None) -> float:
        """HTB counts whole frames, so a plain rate delivers 4.4% too little payload at an MTU of 1500."""
        return min(payload_rate or MAX_RATE, MAX_RATE) * self.frame / (self.frame - HEADER_BYTES)


@dataclass(frozen=True)
class Uplink:
    number: int
    rate: float
    nodes: int


def check_rate(rate: float | None) -> None:
    if rate is not None and not (math.isfinite(rate) and rate >= MIN_RATE):
        raise InputError(
            f"a link of {rate:g} bytes per second cannot be shaped: the least is {MIN_RATE:g}; "
            "raise the bandwidth or scale.size, or lower scale.time"
        )


def add_root(device: Device) -> list[str]:
    """The root, and a table that hashes on an address's last byte, so that many nodes stay cheap."""
    return [
        f"qdisc add dev {device.name} root handle {ROOT} htb default 0",
        f"filter add {_filters(device)} handle 2: u32 divisor 256",
        f"filter add {_filters(device)} u32 match ip dst 0.0.0.0/0 hashkey mask 0x000000ff at 16 link 2:",
    ]


def delete_root(device: Device) -> list[str]:
    return [f"qdisc del dev {device.name} root handle {ROOT}"]


def add_uplink(device: Device, uplink: Uplink) -> list[str]:
    rate = device.wire_rate(uplink.rate)
    burst = _burst(device, rate)
    return [_class("add", device, ROOT, uplink.number, rate, burst, rate, burst)]


def set_rate(
    verb: str, device: Device, number: int, bandwidth: float | None, uplink: Uplink | None
) -> list[str]:
    """`add` or `change` a leaf class. A change repeats every setting, since those left out are reset."""
    ceil = device.wire_rate(bandwidth)
    cburst = _burst(device, ceil)
    if uplink is None:
        return [_class(verb, device, ROOT, number, ceil, cburst, ceil, cburst)]
    # What a leaf is guaranteed ignores the uplink, so it gets next to nothing and borrows the rest.
    rate = max(min(1000, ceil, uplink.rate / uplink.nodes / 2), 10)
    return [_class(verb, device, f"{ROOT}{uplink.number:x}", number, rate, 1600, ceil, cburst)]


def set_queue(device: Device, number: int, link: Link, netem: bool) -> list[str]:
    """A leaf's queue. Replacing netem by netem keeps the packets that wait in it."""
    place = f"dev {device.name} parent {ROOT}{number:x}"
    if not netem:
        return [f"qdisc replace {place} handle {number:x}: pfifo limit {_QUEUE_PACKETS}"]
    # netem also holds all that is in flight; TCP's buffers bound that.
    in_flight = min((link.bandwidth or MAX_RATE) * (link.latency + link.jitter), 64e6) / device.frame
    limit = _QUEUE_PACKETS + round(2 * in_flight)
    # A handle of its own, since a qdisc cannot change its kind. With a rate, jitter does not reorder.
    return [
        f"qdisc replace {place} handle {number + 0x1000:x}: netem limit {limit} "
        f"delay {link.latency * 1e6:.0f}us {link.jitter * 1e6:.0f}us loss {link.loss * 100:.6f}% "
        f"rate {MAX_RATE * 8:.0f}bit"
    ]


def add_filter(device: Device, number: int, address: IPv4Address, port: int | None = None) -> list[str]:
    bucket = _bucket(address)
    lane = f" match ip protocol 6 0xff match ip dport {port:d} 0xffff" if port else ""
    return [
        f"filter add {_filters(device)} handle {bucket}{number:x} u32 ht {bucket} "
        f"match ip dst {address}/32{lane} flowid {ROOT}{number:x}"
    ]


def delete_leaf(device: Device, number: int, address: IPv4Address) -> list[str]:
    return [
        f"filter del {_filters(device)} handle {_bucket(address)}{number:x} u32",
        *delete_class(device, number),
    ]


def delete_class(device: Device, number: int) -> list[str]:
    return [f"class del dev {device.name} classid {ROOT}{number:x}"]


def parse_counters(text: str) -> dict[int, Counters]:
    """Read `tc -s class show`, which has no JSON form in Debian 12. It counts each offloaded segment."""
    found = re.findall(rf"class htb {ROOT}(\w+) .*\n Sent (\d+) bytes (\d+) pkt", text)
    return {
        int(number, 16): Counters(int(sent), int(packets), max(int(sent) - HEADER_BYTES * int(packets), 0))
        for number, sent, packets in found
    }


def _filters(device: Device) -> str:
    return f"dev {device.name} parent {ROOT} protocol ip prio 1"


def _bucket(address: IPv4Address) -> str:
    return f"2:{address.packed[-1]:x}:"


def _burst(device: Device, rate: float) -> int:
    return max(device.mtu + 100, round(rate * _BURST_SECONDS))


def _class(
    verb: str, device: Device, parent: str, number: int, rate: float, burst: int, ceil: float, cburst: int
) -> str:
    return (
        f"class {verb} dev {device.name} parent {parent} classid {ROOT}{number:x} htb rate {rate * 8:.0f}bit "
        f"burst {burst} ceil {ceil * 8:.0f}bit cburst {cburst} quantum {GSO_SEGMENTS * device.frame}"
    )
