"""A 200-run sweep: two cores against one, on a two-node Ray cluster, and resumed after SIGKILL.

Run on Linux from the checkout: `python -m benchmarks.sweep [cores] [cluster] [kill]`. Times are those of the
whole command, with Ray's start and the report. Exits with 1 if rows differ or two cores gain too little.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.testbed.sweep import rig

TASKS, LEAST_SPEED_UP = 15_000, 1.7
SWEEP = ["--seeds", 50, "--set", "nodes.count=3,6", "--set", f"workload.1.count={TASKS}"]


def timed(study: Path, out: Path, cores: int) -> float:
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    began = time.monotonic()
    subprocess.run(
        [*rig.ISOLATED, *pinned, *rig.command(study, out, *SWEEP)], check=True, capture_output=True
    )
    return time.monotonic() - began


def main(parts: list[str]) -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        study, met = rig.write_study(folder / "study"), True
        two = timed(study, folder / "two", 2)
        print(
            f"two cores: {len(rig.rows(folder / 'two'))} runs of {TASKS:,} tasks in {two:.1f} s", flush=True
        )
        if "cores" in parts:
            one = timed(study, folder / "cores", 1)
            print(f"one core: {one:.1f} s; speed-up {one / two:.2f} (target: at least {LEAST_SPEED_UP})")
            met = one / two >= LEAST_SPEED_UP
        if "cluster" in parts:
            rig.on_two_nodes(
                rig.command(study, folder / "cluster", *SWEEP), study, check=True, capture_output=True
            )
        if "kill" in parts:
            rig.kill_after(rig.command(study, folder / "kill", *SWEEP), folder / "kill", 100)
            print(f"killed with {rig.lines_stored(folder / 'kill')} runs stored")
            timed(study, folder / "kill", 2)
        for part in parts:
            same = rig.rows(folder / part) == rig.rows(folder / "two")
            print(f"{part}: {'the same' if same else 'DIFFERENT'} rows")
            met &= same
        return met


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or ["cores", "cluster", "kill"]))
