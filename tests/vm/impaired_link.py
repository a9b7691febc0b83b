"""Runs in the node image on a kernel with netem, and prints what crossing an impaired link was like."""

import json
import socket
import tempfile
import time
from pathlib import Path

from node_agent.store import LayerStore
from registry.client import RegistryClient
from registry.shaping import Link, Shaper
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from tests.registry.rig import REGISTRY_ADDRESS, network, real_registry, run

DATAGRAMS = 500


def delays(source, sink):
    found = []
    for _ in range(10):
        start = time.monotonic()
        source.send(b".")
        sink.recv(1)
        found.append(time.monotonic() - start)
    return found


def arrivals(source, sink, restore):
    """The numbers that arrive. The link is restored for the end marker, which must not be lost."""
    for number in range(DATAGRAMS):
        source.send(str(number).encode())
    restore()
    source.send(b"end")
    return [int(number) for number in iter(lambda: sink.recv(8), b"end")]


def main(directory):
    with network(1) as (sender, nodes), sender.entered():
        [(address, node)] = nodes.items()
        with node.entered():
            sink = socket.socket(type=socket.SOCK_DGRAM)
        sink.setsockopt(socket.SOL_SOCKET, 33, 1 << 22)  # SO_RCVBUFFORCE: room for all the datagrams
        sink.settimeout(60)
        sink.bind((address, 0))
        source = socket.socket(type=socket.SOCK_DGRAM)
        source.connect(sink.getsockname())

        shaper = Shaper()
        seen = {"supported": shaper.supports_netem()}
        shaper.configure("run", {address: Link(1e6)}, uplink=2e6)
        for name, link in (("latency", Link(1e6, 0.2)), ("jitter", Link(1e6, 0.2, 0.15))):
            shaper.change("run", address, link)
            seen[name] = delays(source, sink)
        seen["jitter qdisc"] = run("tc qdisc show dev eth0")
        for name, link in (("lossy", Link(1e6, loss=0.3)), ("lossless", Link(1e6, 0.02, 0.02))):
            shaper.change("run", address, link)
            seen[name] = arrivals(source, sink, lambda: shaper.change("run", address, Link(1e6, 0.05)))

        with real_registry(directory, REGISTRY_ADDRESS) as url:
            blobs = publish(RegistryClient(url), {"layer": 300_000})
            shaper.configure("run", {address: Link(1e6, 0.02, 0.005, 0.02)})
            with node.entered():
                store = LayerStore(directory / "store", RegistryClient(url))
                store.clear()
                store.fetch(SYNTHETIC_REPOSITORY, list(blobs.items()))
        seen["pulled"] = shaper.counters("run")[address].payload_bytes
        shaper.remove("run")
        seen["left"] = run("tc qdisc show dev eth0")
    print(json.dumps(seen))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
