"""Shapes and counts what this network namespace sends to each node."""

import json
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from registry import tc
from registry.tc import Counters, Device, Link
from workloads.errors import InputError, PlatformError

__all__ = ["MAX_NODES", "Counters", "Link", "Shaper"]

MAX_NODES = 1000
_PROBE_NUMBER = 0xFFF
_COMMAND_SECONDS = 60


@dataclass
class _Node:
    address: IPv4Address
    number: int
    netem: bool
    lanes: dict[int, int] = field(default_factory=dict)
    """Class numbers by port."""
    closed_lanes: Counters = field(default_factory=Counters)


@dataclass
class _Group:
    uplink: tc.Uplink | None
    nodes: dict[str, _Node]


class Shaper:
    """The one owner of an interface's qdiscs. A group is the links of one run. Safe to share between threads.

    Make it before nodes connect: a connection keeps the TCP settings that it was opened with.
    """

    def __init__(self, device: str | None = None) -> None:
        self._device = find_device(device)
        self._groups: dict[str, _Group] = {}
        self._lock = threading.RLock()
        _run(["ip", "link", "set", "dev", self._device.name, "gso_max_segs", str(tc.GSO_SEGMENTS)])
        _prefer_cubic(self._device)

    def configure(self, group: str, links: Mapping[str, Link], uplink: float | None = None) -> None:
        """Give each node address its link, counted from zero, taking it over from any earlier group."""
        if len(links) > MAX_NODES:
            raise InputError(f"{len(links)} nodes are too many to shape; use at most {MAX_NODES}")
        addresses = {address: _parse_address(address) for address in links}
        tc.check_rate(uplink)
        with self._lock:
            self._require_netem(*links.values())
            self.remove(group)
            for name, earlier in list(self._groups.items()):
                self._release(name, [address for address in links if address in earlier.nodes])
            if not links:
                return
            commands = []
            if not self._groups:
                self.clear()
                commands += tc.add_root(self._device)
            shared = tc.Uplink(next(self._free(tc.UPLINK_NUMBERS)), uplink, len(links)) if uplink else None
            commands += tc.add_uplink(self._device, shared) if shared else []
            numbers, nodes = self._free(tc.LINK_NUMBERS), {}
            for address, link in links.items():
                node = nodes[address] = _Node(addresses[address], next(numbers), link.needs_netem)
                commands += self._leaf(node.number, link, shared)
                commands += tc.add_filter(self._device, node.number, node.address)
            self._groups[group] = _Group(shared, nodes)
            try:
                run_tc(commands)
            except PlatformError:
                with suppress(PlatformError):
                    self.remove(group)
                raise

    def change(self, group: str, address: str, link: Link) -> None:
        """Give a node another link, even in the middle of a transfer."""
        with self._lock:
            node = self._node(group, address)
            self._require_netem(link)
            uplink = self._groups[group].uplink
            commands = tc.set_rate("change", self._device, node.number, link.bandwidth, uplink)
            # Once there, netem stays: swapping a queue drops the packets in it.
            netem = node.netem or link.needs_netem
            if netem:
                commands += tc.set_queue(self._device, node.number, link, netem)
            run_tc(commands)
            node.netem = netem

    def open_lane(self, group: str, address: str, port: int, rate: float) -> None:
        """Send to one TCP port of a node at a rate of its own, outside the node's link and the uplink."""
        if not 0 < port < 1 << 16:
            raise InputError(f"a lane to {address} needs a port from 1 to 65535, not {port}")
        link = Link(rate)
        with self._lock:
            node = self._node(group, address)
            if port in node.lanes:
                run_tc(tc.set_rate("change", self._device, node.lanes[port], rate, None))
                return
            number = next(self._free(tc.LANE_NUMBERS))
            run_tc(self._leaf(number, link, None) + tc.add_filter(self._device, number, node.address, port))
            node.lanes[port] = number

    def close_lane(self, group: str, address: str, port: int) -> None:
        """Remove a lane, if it is still there. What it carried stays in its node's counters."""
        with self._lock:
            node = self._groups[group].nodes.get(address) if group in self._groups else None
            if node and port in node.lanes:
                number = node.lanes.pop(port)
                report = run_tc([self._show_classes(), *tc.delete_leaf(self._device, number, node.address)])
                node.closed_lanes += tc.parse_counters(report)[number]

    def counters(self, group: str) -> dict[str, Counters]:
        """What has been sent to each address that the group still holds, lanes included."""
        with self._lock:
            if group not in self._groups:
                return {}
            sent = tc.parse_counters(run_tc([self._show_classes()]))
            if any(node.number not in sent for node in self._groups[group].nodes.values()):
                raise PlatformError(
                    f"something else has changed the qdiscs of {self._device.name}; run again"
                )
            return {
                address: sum((sent[n] for n in (node.number, *node.lanes.values())), node.closed_lanes)
                for address, node in self._groups[group].nodes.items()
            }

    def remove(self, group: str) -> None:
        """Remove a group, if it is there. The last one leaves no qdisc behind."""
        with self._lock:
            if group in self._groups:
                self._release(group, list(self._groups[group].nodes))

    def clear(self) -> None:
        """Remove every group, and whatever a shaper that was killed has left."""
        with self._lock:
            self._groups.clear()
            if f"htb {tc.ROOT} root" in run_tc([f"qdisc show dev {self._device.name} root"]):
                run_tc(tc.delete_root(self._device))

    def supports_netem(self) -> bool:
        """Whether this kernel can add latency, jitter and loss. Tries it on a class without traffic."""
        with self._lock:
            if not self._groups:
                self.clear()
                run_tc(tc.add_root(self._device))
            run_tc(tc.set_rate("add", self._device, _PROBE_NUMBER, None, None))
            try:
                run_tc(tc.set_queue(self._device, _PROBE_NUMBER, Link(None), netem=True))
            except PlatformError:
                return False
            finally:
                run_tc(
                    tc.delete_class(self._device, _PROBE_NUMBER)
                    if self._groups
                    else tc.delete_root(self._device)
                )
            return True

    def _require_netem(self, *links: Link) -> None:
        if any(link.needs_netem for link in links) and not self.supports_netem():
            raise PlatformError(
                "latency, jitter and loss need the netem qdisc, which the registry's kernel lacks; run "
                "`modprobe sch_netem` on its host (some distributions ship it in an extra modules package), "
                "or remove them from the scenario"
            )

    def _leaf(self, number: int, link: Link, uplink: tc.Uplink | None) -> list[str]:
        return [
            *tc.set_rate("add", self._device, number, link.bandwidth, uplink),
            *tc.set_queue(self._device, number, link, link.needs_netem),
        ]

    def _show_classes(self) -> str:
        return f"class show dev {self._device.name}"

    def _node(self, group: str, address: str) -> _Node:
        if group not in self._groups or address not in self._groups[group].nodes:
            raise PlatformError(f'run "{group}" has no link to {address}: it ended, or a later run took it')
        return self._groups[group].nodes[address]

    def _release(self, name: str, addresses: Sequence[str]) -> None:
        group, commands = self._groups[name], []
        for node in map(group.nodes.pop, addresses):
            for number in (*node.lanes.values(), node.number):
                commands += tc.delete_leaf(self._device, number, node.address)
        if not group.nodes:
            del self._groups[name]
            commands += tc.delete_class(self._device, group.uplink.number) if group.uplink else []
        if not self._groups:
            self.clear()
        elif commands:
            run_tc(commands, "-force")

    def _free(self, numbers: range) -> Iterator[int]:
        used = {group.uplink.number for group in self._groups.values() if group.uplink}
        for group in self._groups.values():
            for node in group.nodes.values():
                used.update((node.number, *node.lanes.values()))
        yield from (number for number in numbers if number not in used)
        raise PlatformError(
            f"all {len(numbers)} classes of this kind are in use; let another run finish first"
        )


def _parse_address(address: str) -> IPv4Address:
    try:
        return IPv4Address(address)
    except ValueError as error:
        raise InputError(f'cannot shape the link to "{address}": nodes must connect over IPv4') from error


def find_device(name: str | None) -> Device:
    interfaces = {entry["ifname"]: entry for entry in json.loads(_run(["ip", "-json", "address"]))}
    if name is None:
        routes = json.loads(_run(["ip", "-json", "route"]))
        names = {route["dev"] for route in routes if route["dst"] == "default" and "dev" in route}
        names = names or {route["dev"] for route in routes if "dev" in route}
        if len(names) != 1:
            raise PlatformError(f"cannot tell which interface to shape, of {sorted(interfaces)}; name one")
        name = names.pop()
    if name not in interfaces:
        raise PlatformError(f'there is no interface "{name}" to shape; choose from {sorted(interfaces)}')
    # A container's interface has its other end in another namespace and is no port of a bridge.
    if "link_netnsid" not in interfaces[name] or "master" in interfaces[name]:
        raise PlatformError(
            f'refusing to shape "{name}", which belongs to the host; '
            "run the registry in a container on a bridge network, or in a network namespace with a veth"
        )
    return Device(name, interfaces[name]["mtu"])


def _prefer_cubic(device: Device) -> None:
    """BBR paces itself and leaves a link idle at times. A container may set this only through its routes."""
    for route in json.loads(_run(["ip", "-json", "route", "show", "dev", device.name])):
        command = ["ip", "route", "change", route["dst"], "dev", device.name, "congctl", "cubic"]
        for key, word in (
            ("gateway", "via"),
            ("prefsrc", "src"),
            ("metric", "metric"),
            ("protocol", "proto"),
        ):
            command += [word, str(route[key])] if key in route else []
        # A kernel without cubic still shapes, if less evenly.
        with suppress(PlatformError):
            _run(command)


def run_tc(commands: Sequence[str], *options: str) -> str:
    return _run(["tc", "-s", *options, "-batch", "-"], "\n".join(commands) + "\n")


def _run(command: list[str], text: str = "") -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PlatformError(f"cannot run {command[0]} ({error}); is iproute2 installed?") from error
    if done.returncode:
        raise PlatformError(
            f"{command[0]} failed: {' '.join(done.stderr.split()[:40])}. Shaping needs the NET_ADMIN "
            "capability and the kernel modules sch_htb and cls_u32 (`modprobe` them on the host)"
        )
    return done.stdout
