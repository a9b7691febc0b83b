"""How many nodes and tasks one machine carries, and what the broker, registry and controller spend on them.

Usage: python -m benchmarks.scale [rate] [latency] [nodes]
It uses a stack of its own, and removes it. Run it on an idle machine.
"""

import os
import sys
import time
from statistics import median, quantiles

import psutil

import testbed
from testbed import stack

PARTS = {"mosquitto": "broker", "docker-registry": "registry", "ray::Controller": "controller"}


def scenario(nodes: int, workload: dict, warm: bool = False, **more: object) -> dict:
    node = {"name": "n", "count": nodes, "cpu": 2, "memory": "1 GB", "cache": "9 GB", "bandwidth": "20 MB/s"}
    return {
        "nodes": [node | {"warm": ["app-1"] * warm}],
        "images": {"generator": "dockerhub", "count": 1 if warm else 10},
        "workload": {"memory": "32 MB"} | workload,
        "scale": {"size": 0.002},
    } | more


def usage() -> dict[str, tuple[float, float]]:
    """CPU seconds so far and resident megabytes, summed by part."""
    found: dict[str, tuple[float, float]] = {}
    for process in psutil.process_iter(["cmdline", "cpu_times", "memory_info"], ad_value=None):
        words = process.info["cmdline"] or [""]
        part = "agents" if words[-1] == "node_agent" and "python" in words[0] else None
        if part := part or next((name for key, name in PARTS.items() if words[0].startswith(key)), None):
            seconds, size = found.get(part, (0, 0))
            spent, resident = sum(process.info["cpu_times"][:2]), process.info["memory_info"].rss / 1e6
            found[part] = seconds + spent, size + resident
    return found


def outcome(result: testbed.Result) -> str:
    summary = result.summary
    return "; ".join(
        [f"{summary['done']} of {summary['tasks']} done, {summary['verdict']}", *summary["reasons"]]
    )


def rate() -> None:
    result = testbed.run(
        scenario(8, {"generator": "batch", "count": 1500, "duration": 0.05}, True), "round-robin"
    )
    print(f"8 nodes, 50 ms tasks: {1500 / result.summary['makespan']:.0f} a second; {outcome(result)}")
    paced = {"generator": "poisson", "count": 750, "rate": 50, "duration": 0.05}
    result = testbed.run(scenario(8, paced, True), "round-robin")
    print(f"At 50 a second: {result.summary['time_to_start'] * 1000:.0f} ms to start; {outcome(result)}")


def latency() -> None:
    """`kubernetes` holds a task until one ends, so each end is followed by a dispatch to that node."""
    workload = {"generator": "batch", "count": 400, "duration": {"uniform": [0.1, 0.4]}, "cpu": 2}
    rows = testbed.run(scenario(8, workload, True), "kubernetes").tasks
    by_node = rows.sort_values("dispatched").groupby("node")
    for name, column in (("the next dispatch", "dispatched"), ("the next admission", "admitted")):
        gaps = ((rows[column] - by_node.end.shift()) * 1000).dropna()
        print(f"From an end to {name}: median {median(gaps):.2f} ms, 99% {quantiles(gaps, n=100)[98]:.1f} ms")


def nodes() -> None:
    began = time.monotonic()
    stack.ensure(100)
    print(f"100 nodes started in {time.monotonic() - began:.0f} s")
    made = scenario(
        100, {"generator": "poisson", "count": 2000, "rate": 40, "duration": {"uniform": [0.5, 2]}}
    )
    # Makes the layers and waits for every agent, so that what follows is the run alone.
    testbed.run(made | {"workload": made["workload"] | {"count": 100, "duration": 0.1}}, "round-robin")
    before, began = usage(), time.monotonic()
    result = testbed.run(made, "round-robin")
    seconds = time.monotonic() - began
    print(f"100 nodes, 40 tasks a second, {seconds:.0f} s: {outcome(result)}")
    print(f"{len(result.events):,} events, {result.info['real_bytes']['requests']:,} layers pulled")
    for part, (spent, size) in usage().items():
        print(f"  {part:12} {(spent - before[part][0]) / seconds:.3f} cores, {size:,.0f} MB resident")


if __name__ == "__main__":
    os.environ["TESTBED_PROJECT"] = "testbed-scale"
    try:
        for part in sys.argv[1:] or ["rate", "latency", "nodes"]:
            {each.__name__: each for each in (rate, latency, nodes)}[part]()
    finally:
        stack.down()
