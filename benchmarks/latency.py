"""Real pulls over a link with latency, against the simulator's model of them.

A delay line in user space stands in for netem, so that this runs at native speed on any kernel.
Usage, as root: python -m benchmarks.latency
"""

import queue
import socket
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from node_agent.store import LayerStore
from registry.client import RegistryClient
from registry.pacing import latency_cost
from registry.shaping import Link, Shaper
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from tests.registry.rig import REGISTRY_ADDRESS, Namespace, real_registry

NODE, LATENCY, RATE, ROUNDS = "10.77.0.2", 0.1, 1e6, 3
PULLS = {
    "1 tiny": [100],
    "12 tiny": [100] * 12,
    "1 MB": [10**6],
    "6 of 200 kB": [200_000] * 6,
    "12 of 20 kB": [20_000] * 12,
    "1 MB and 11 tiny": [10**6] + [100] * 11,
}
SOL_PACKET, PACKET_VNET_HDR, PACKET_IGNORE_OUTGOING, EVERY_PROTOCOL = 263, 15, 23, 3


def port(name: str) -> socket.socket:
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    for option in (PACKET_VNET_HDR, PACKET_IGNORE_OUTGOING):
        opened.setsockopt(SOL_PACKET, option, 1)
    opened.bind((name, EVERY_PROTOCOL))
    return opened


def relay(source: socket.socket, sink: socket.socket, delay: float) -> None:
    line: queue.SimpleQueue[tuple[bytes, float]] = queue.SimpleQueue()

    def take() -> None:
        while True:
            line.put((source.recv(1 << 17), time.monotonic() + delay))

    def give() -> None:
        while True:
            frame, due = line.get()
            time.sleep(max(0, due - time.monotonic()))
            sink.send(frame)

    for end in (take, give):
        threading.Thread(target=end, daemon=True).start()


def main() -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        line, sender, node = (Namespace(cleanup) for _ in range(3))
        for name, host, address in (("near", sender, REGISTRY_ADDRESS), ("far", node, NODE)):
            line.run(
                f"ip link add {name} type veth peer name eth0 netns {host.pid}", f"ip link set {name} up"
            )
            host.run(f"ip address add {address}/16 dev eth0", "ip link set eth0 up", "ip link set lo up")
        with line.entered():
            near, far = port("near"), port("far")
        relay(near, far, LATENCY)
        relay(far, near, 0)
        cleanup.enter_context(sender.entered())
        Path("/proc/sys/net/ipv4/tcp_slow_start_after_idle").write_text("0")  # as in the stack
        Shaper().configure("run", {NODE: Link(RATE)})
        url = cleanup.enter_context(real_registry(folder / "registry", REGISTRY_ADDRESS))
        store = LayerStore(folder / "store", client := RegistryClient(url))
        with node.entered():
            client.local_address()
        for name, sizes in PULLS.items():
            blobs, seconds = publish(RegistryClient(url), {f"{name} {n}": s for n, s in enumerate(sizes)}), []
            for _ in range(ROUNDS):
                store.clear()
                with node.entered():
                    start = time.monotonic()
                    store.fetch(SYNTHETIC_REPOSITORY, list(blobs.items()))
                    seconds.append(time.monotonic() - start)
            model = sum(sizes) / RATE + latency_cost(LATENCY, sizes, RATE)
            print(f"{name:18} measured {median(seconds):.2f} s, model {model:.2f} s")


if __name__ == "__main__":
    main()
