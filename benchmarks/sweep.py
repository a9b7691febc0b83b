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
    began = time.time()
    subprocess.run(
        [*rig.ISOLATED, *pinned, *rig.command(study, out, *SWEEP)], check=True, stdout=subprocess.DEVNULL
    )
    seconds, rows = time.time() - began, (out / "runs.csv").stat().st_mtime - began
    print(f"{cores} core(s): {seconds:.1f} s, with runs.csv written after {rows:.1f} s", flush=True)
    return seconds


def main(parts: list[str]) -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        study, met = rig.write_study(folder / "study"), True
        print(f"200 runs of {TASKS:,} tasks")
        two = timed(study, folder / "two", 2)
        if "cores" in parts:
            one = timed(study, folder / "cores", 1)
            print(f"speed-up {one / two:.2f} (target: at least {LEAST_SPEED_UP})")
            met = one / two >= LEAST_SPEED_UP
        if "cluster" in parts:
            rig.on_two_nodes(
                rig.command(study, folder / "cluster", *SWEEP), study, check=True, stdout=subprocess.DEVNULL
            )
        if "kill" in parts:
            rig.kill_after(rig.command(study, folder / "kill", *SWEEP), folder / "kill", 100)
            print(f"killed with {rig.lines_stored(folder / 'kill')} runs stored")
            timed(study, folder / "kill", 2)
        for part in parts:
            rows = rig.rows(folder / part)
            same = len(rows) == 200 and rows == rig.rows(folder / "two")
            print(f"{part}: {'the same' if same else 'DIFFERENT'} rows")
            met &= same
        return met


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or ["cores", "cluster", "kill"]))
