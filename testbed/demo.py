"""What the stack's controller container runs: the demo under several policies, on the pool as it is."""

import os
import signal
import sys
import time
from pathlib import Path

from testbed.console import format_summaries
from testbed.sweep import compare
from testbed.sweep.text import cautions
from workloads.errors import InputError, PlatformError

POLICIES = ["round-robin", "kubernetes", "sjf-qmw", "gru-sac", "ilr-sa", "layerwise"]
RESULTS = Path("/results")


def main() -> int:
    # `docker compose stop` should end a run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = RESULTS / time.strftime("demo-%Y%m%d-%H%M%S", time.gmtime())
    owner = os.stat(os.environ["TESTBED_OWNER_OF"])
    print(f"Running the demo on real containers under {', '.join(POLICIES)}", flush=True)
    try:
        comparison = compare("demo", POLICIES, seeds=1, real=True, out=folder)
    except (InputError, PlatformError, KeyboardInterrupt) as error:
        print(f"error: {str(error) or 'interrupted'}", file=sys.stderr)
        return 1
    finally:
        for path in (RESULTS, folder, *folder.rglob("*")):
            if path.exists() and path.lstat().st_uid == 0:
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
    finished = [row for row in comparison.rows if row not in comparison.failures]
    print("\nMeasured on real containers, in the scenario's seconds and bytes:\n")
    print(format_summaries(finished), *cautions(comparison), sep="\n")
    print(f"\nResults: results/{folder.name}, with report.html")
    return 1 if comparison.failures else 0


if __name__ == "__main__":
    sys.exit(main())
