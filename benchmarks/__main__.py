"""Every benchmark, one after another: python -m benchmarks LAYERS_CSV SIMPY_BASELINE.py [NAME …]

Run it as root from the checkout, after `make test`, on an idle machine. All of them take over half an hour.
"""

import subprocess
import sys


def main(layers: str, baseline: str, *chosen: str) -> str | None:
    benchmarks = [
        ["growth"],
        ["simulator", baseline, layers],
        ["queues"],
        ["layerwise", layers],
        ["training"],
        ["sweep"],
        ["report"],
        ["start"],
        ["links"],
        ["latency"],
        ["pull"],
        ["real_runs"],
        ["real_runs", "catalogue", layers],
        ["layerwise", layers, "--real"],
        ["accuracy", layers],
        ["scale"],
        ["lab"],
    ]
    if unknown := set(chosen) - {name for name, *_ in benchmarks}:
        return f"there is no benchmark {unknown.pop()}"
    missed = []
    for name, *arguments in benchmarks:
        if name in chosen or not chosen:
            print(f"\n## {name}", flush=True)
            if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
                missed.append(name)
    return f"failed, or missed a target: {', '.join(missed)}" if missed else None


sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
