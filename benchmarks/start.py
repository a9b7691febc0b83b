"""What a task costs beyond its own time: against `docker run`, under load, and under a CPU quota.

Run from the checkout, with an engine: `python -m benchmarks.start [NODE_IMAGE]`. It builds the node image
unless one is named, and runs this file in it for the nodes' side. Exits with 1 if a target is missed.
"""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from node_agent.runtime import Burn, Command, ContainerSpec, Hold, Runtime

CHECKOUT = Path(__file__).resolve().parents[1]
NODE_OPTIONS = [
    *(
        "--cap-add=SYS_ADMIN",
        "--cap-add=NET_ADMIN",
        "--cgroupns=private",
        "--network=none",
        "--volume=/store",
    ),
    *("--security-opt=apparmor=unconfined", "--security-opt=seccomp=unconfined"),
    *(f"--volume={CHECKOUT}:/checkout:ro", "--workdir=/checkout"),
]
MEMORY = 32 * 2**20
LAYERS = 8
REPEATS = 20
NODES, TASKS_EACH = 8, 100


async def play_node():
    """Answer each line, `[program, argument, cpu, count]`, with the timings of that many tasks in a row."""
    runtime = Runtime(Path("/store/runtime"))
    runtime.prepare()
    runtime.limit(2, 2**30)
    layers = [Path(f"/store/{number}") for number in range(LAYERS)]
    for layer in layers:
        layer.mkdir()
    shutil.copy(shutil.which("busybox"), layers[0] / "true")

    async def timed(program, cpu):
        starts, asked = [], time.monotonic()
        result = await runtime.run(ContainerSpec(layers, cpu, MEMORY, program), starts.append)
        assert result.status == "done", result
        return {"start": starts[0] - asked, "run": result.ended - starts[0], "all": time.monotonic() - asked}

    while line := await asyncio.to_thread(sys.stdin.readline):
        kind, argument, cpu, count = json.loads(line)
        program = {"hold": Hold, "burn": Burn, "command": Command}[kind](argument)
        print(json.dumps([await timed(program, cpu) for _ in range(count)]), flush=True)
    await runtime.reset()


@contextmanager
def node(image):
    command = [
        "docker",
        "run",
        "--rm",
        "-i",
        *NODE_OPTIONS,
        image,
        "python",
        "-m",
        "benchmarks.start",
        "node",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        ask([process], "hold", 0)
        yield process


def ask(nodes, kind, argument, cpu=1, count=1):
    for process in nodes:
        print(json.dumps([kind, argument, cpu, count]), file=process.stdin, flush=True)
    return [timing for process in nodes for timing in json.loads(process.stdout.readline())]


def docker_run(image, *options):
    began = time.monotonic()
    limits = ["--cpus=1", f"--memory={MEMORY}"]
    subprocess.run(["docker", "run", "--rm", *limits, *options, "--entrypoint=true", image], check=True)
    return time.monotonic() - began


def report(label, seconds):
    low, *_, high = statistics.quantiles(seconds, n=10)
    median = statistics.median(seconds)
    print(f"{label:<42}{median * 1e3:7.1f} ms (10% to 90%: {low * 1e3:.1f} to {high * 1e3:.1f})")
    return median


def against_docker(image, one):
    ours, plain, offline = [], [], []
    for _ in range(REPEATS):
        plain.append(docker_run(image))
        offline.append(docker_run(image, "--network=none"))
        time.sleep(0.1)  # for the engine to finish tidying up
        ours += ask([one], "command", ["/true"])
    report("task: request to start", [timing["start"] for timing in ours])
    whole = report("task: request to exit of `true`", [timing["all"] for timing in ours])
    ratio = whole / report("docker run", plain)
    strict = whole / report("docker run --network=none", offline)
    print(f"ratio {ratio:.3f} (target: at most 0.1); to an engine that sets up no network {strict:.3f}")
    return ratio <= 0.1


def holds(one):
    for cpu in (1, 0.001):
        timings = ask([one], "hold", 0.1, cpu, REPEATS)
        report(f"hold of 100 ms at {cpu} cores: start", [timing["start"] for timing in timings])
        report(f"hold of 100 ms at {cpu} cores: length", [timing["run"] for timing in timings])


def burns(one):
    full, quarter = (
        report(
            f"burn of 0.5 core-seconds at {cpu} cores", [t["run"] for t in ask([one], "burn", 0.5, cpu, 3)]
        )
        for cpu in (1, 0.25)
    )
    print(f"ratio {quarter / full:.2f} (target: 4 within 10%)")
    return abs(quarter / full / 4 - 1) <= 0.1


def throughput(nodes):
    began = time.monotonic()
    rate = len(ask(nodes, "hold", 0.01, 0.1, TASKS_EACH)) / (time.monotonic() - began)
    print(f"{len(nodes)} nodes, holds of 10 ms: {rate:.0f} tasks a second (target: at least 50)")
    return rate >= 50


def main(image=None):
    if image is None:
        from testbed.stack import compose, engine  # a node has neither

        with engine.connect() as found:
            image = compose.build(found, "testbed-benchmark")
    with ExitStack() as stack:
        nodes = [stack.enter_context(node(image)) for _ in range(NODES)]
        holds(nodes[0])
        return 0 if all([against_docker(image, nodes[0]), burns(nodes[0]), throughput(nodes)]) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(play_node()) if sys.argv[1:] == ["node"] else main(*sys.argv[1:]))
