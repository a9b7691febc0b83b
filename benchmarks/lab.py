"""A lab of hosts in containers, deployed over SSH: what a wrong clock does to results, and the idle agent.

Usage, as root on an idle machine: python -m benchmarks.lab
"""

import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

import testbed
from testbed import stack
from testbed.lab.inventory import read_inventory
from tests.testbed.lab import rig

REPEATS = 3
IDLE_SECONDS = 60
# The agent is two processes. Their files are theirs alone, so Pss counts each resident page once.
USAGE = """
for pid in $(grep -l edge-testbed-agent /proc/[0-9]*/cgroup | cut -d/ -f3); do
    echo $(cut -d' ' -f14-17 /proc/$pid/stat | tr ' ' +) $(grep ^Pss: /proc/$pid/smaps_rollup)
done
"""


@contextmanager
def deployed(folder: Path):
    """Three hosts, and a fourth whose wall clock and monotonic clock are an hour ahead."""
    with ExitStack() as cleanup:
        shelf, image = cleanup.enter_context(rig.shelf(folder)), rig.host_image()
        for name in ("a", "b", "right", "wrong"):
            host = rig.ContainerHost(shelf, name, image, 3600 * (name == "wrong"))
            cleanup.callback(host.discard)
            host.switch_on()
            shelf.wait_for(name)
        # libfaketime slows an agent, so the control runs under it too.
        rig.set_wall_clock(shelf, "right", "+0")
        rig.set_wall_clock(shelf, "wrong", "+1h")
        inventory = shelf.inventory({name: {} for name in shelf.hosts})
        cleanup.callback(stack.down, read_inventory(inventory).project)
        print(rig.cli("lab", "deploy", inventory))
        os.environ["TESTBED_LAB"] = str(inventory)
        yield shelf


def scenario(third: str) -> dict:
    nodes = [{"name": f"n{at}", "hosts": [host]} for at, host in enumerate(("a", "b", third))]
    return rig.small_scenario(nodes, 30, scale={"size": 0.005, "time": 0.08})


def clocks(policy: str, weights: Path | None = None) -> None:
    """Runs take turns between the right and the wrong third host."""
    summaries: dict[str, list[dict]] = {"right": [], "wrong": []}
    for third in [*summaries] * REPEATS:
        summaries[third].append(testbed.run(scenario(third), policy, weights=weights).summary)
    for metric in ("act", "makespan"):
        right, wrong = ([summary[metric] for summary in summaries[third]] for third in summaries)
        noise, shift = (max(right) - min(right)) / fmean(right), fmean(wrong) / fmean(right) - 1
        print(f"{policy:8} {metric:9} {fmean(right):7.2f} s, range {noise:.2%}; an hour off {shift:+.2%}")
    for third, runs in summaries.items():
        print(f"  {third}:", *(f"{s['done']} done, {s['verdict']} {s['reasons'] or ''};" for s in runs))


def idle(shelf: rig.Shelf) -> None:
    def usage() -> tuple[float, int]:
        rows = [line.split() for line in shelf.ssh("a", USAGE).splitlines()]
        ticks = sum(int(part) for row in rows for part in row[0].split("+"))
        return ticks / os.sysconf("SC_CLK_TCK"), sum(int(row[2]) for row in rows) * 1024

    before, _ = usage()
    time.sleep(IDLE_SECONDS)
    after, memory = usage()
    print(f"Idle afterwards: {memory / 1e6:.1f} MB resident, {(after - before) / IDLE_SECONDS:.2%} of a core")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, deployed(Path(folder)) as shelf:
        testbed.train(
            rig.small_scenario(3, 30), "gru-sac", weights := Path(folder, "weights.npz"), episodes=5
        )
        clocks("ilr-sa")
        clocks("gru-sac", weights)
        clocks("sjf-qmw")
        idle(shelf)


if __name__ == "__main__":
    main()
