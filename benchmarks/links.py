"""How closely pulls take bytes / bandwidth: a real registry, tc and layer stores, in network namespaces.

Run as root from the checkout: `python -m benchmarks.links`. Exits with 1 if a median is over 1% off.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

from node_agent.store import LayerStore
from registry.client import RegistryClient
from registry.shaping import Link, Shaper
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from tests.registry.rig import REGISTRY_ADDRESS, network, real_registry

MB = 10**6
REPEATS = 7
PLAIN_REPEATS = 2
TARGET = 0.01
# Name, nodes, bandwidth of each, layer sizes. A pull should take one second, unless its name says otherwise.
CASES = [
    ("1 MB/s", 1, 1 * MB, [1 * MB]),
    ("10 MB/s", 1, 10 * MB, [10 * MB]),
    ("50 MB/s", 1, 50 * MB, [50 * MB]),
    ("8 nodes at 5 MB/s", 8, 5 * MB, [5 * MB]),
    ("8 nodes at 5 MB/s, 2 s pulls", 8, 5 * MB, [10 * MB]),
    ("5 MB/s, 2 large and 18 tiny layers", 1, 5 * MB, [3 * MB, 1_991_000] + [500] * 18),
]


def plain_tc(sender, addresses, bandwidth):
    """What a tutorial would have you type."""
    sender.run("tc qdisc add dev eth0 root handle 1: htb")
    for number, address in enumerate(addresses, 1):
        sender.run(
            f"tc class add dev eth0 parent 1: classid 1:{number} htb rate {bandwidth * 8}bit",
            f"tc filter add dev eth0 parent 1: protocol ip u32 match ip dst {address} flowid 1:{number}",
        )


def pull(node, url, directory, layers, repeats, together, results):
    """One node, a process like any agent. All start their pulls at the same instant."""
    with node.entered():
        client = RegistryClient(url)
        client.local_address()
        store = LayerStore(directory, client)
        for _ in range(repeats):
            time.sleep(0.1)
            together.wait(60)
            start = time.perf_counter()
            store.fetch(SYNTHETIC_REPOSITORY, layers)
            results.put(time.perf_counter() - start)
            together.wait(60)
            store.clear()


def errors(directory, plain, count, bandwidth, sizes):
    """Each pull's time over the ideal time, less one."""
    with (
        network(count) as (sender, nodes),
        sender.entered(),
        real_registry(directory, REGISTRY_ADDRESS) as url,
    ):
        layers = list(publish(RegistryClient(url), {str(n): size for n, size in enumerate(sizes)}).items())
        repeats = PLAIN_REPEATS if plain else REPEATS
        # As in the stack's Compose file.
        Path("/proc/sys/net/ipv4/tcp_slow_start_after_idle").write_text("0")
        if plain:
            plain_tc(sender, nodes, bandwidth)
        else:
            Shaper().configure("benchmark", dict.fromkeys(nodes, Link(bandwidth)))
        spawn = multiprocessing.get_context("spawn")
        together, results = spawn.Barrier(count), spawn.Queue()
        processes = [
            spawn.Process(
                target=pull, args=(node, url, directory / address, layers, repeats, together, results)
            )
            for address, node in nodes.items()
        ]
        for process in processes:
            process.start()
        seconds = [results.get(timeout=60) for _ in range(count * repeats)]
        for process in processes:
            process.join()
    return [taken * bandwidth / sum(sizes) - 1 for taken in seconds]


def main():
    print(f"{'Link':<36}{'median':>9}{'worst':>9}{'plain tc':>10}")
    worst_median = 0.0
    with tempfile.TemporaryDirectory() as directory:
        for name, *case in CASES:
            ours, plain = (errors(Path(directory), plain, *case) for plain in (False, True))
            median = statistics.median(ours)
            worst_median = max(worst_median, abs(median))
            print(
                f"{name:<36}{median:>+9.2%}{max(ours, key=abs):>+9.2%}{statistics.median(plain):>+10.2%}",
                flush=True,
            )
    return int(worst_median > TARGET)


if __name__ == "__main__":
    sys.exit(main())
