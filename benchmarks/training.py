"""CPU time of a GRU-SAC training episode at its authors' size: 22,000 choices, 19 updates of batch 3,000.

Run from the checkout: `python -m benchmarks.training`. Exits with 1 if the median is over 4 CPU-seconds.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from testbed.one_core import use_one_core

TARGET = 4.0
EPISODES = 4


def main():
    use_one_core()
    from testbed.training import train

    with tempfile.TemporaryDirectory() as folder:
        rows = train(
            "gru-sac", "gru-sac", Path(folder) / "w", episodes=EPISODES, evaluate=0, progress=print
        ).rows
    median = statistics.median(row["cpu_seconds"] for row in rows[1:])
    print(f"Median: {median:.2f} CPU s (target {TARGET:g}), leaving out the first episode, which compiles.")
    return int(median > TARGET)


if __name__ == "__main__":
    sys.exit(main())
