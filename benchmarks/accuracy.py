"""The simulator's error against real containers, on ten scenarios that no calibration has seen.

Usage: python -m benchmarks.accuracy LAYERS_CSV [FIRST LAST]
Takes about seven minutes, on an idle machine. FIRST and LAST pick a part of the ten, counting from 1.
"""

import sys
from pathlib import Path
from statistics import median

import testbed

REAL_SECONDS = 32
"""Each scenario's time is scaled so that the ideal model's makespan takes this long."""
BATCH, ONLINE = {"generator": "batch"}, {"generator": "poisson", "load": 0.4}
CASES = [
    # policy, nodes, cache, MB/s, uplink, arrivals
    ("ilr-sa", 8, "2 GB", 10, None, BATCH),
    ("ilr-sa", 4, "1 GB", 5, None, BATCH),
    ("round-robin", 6, "800 MB", 10, "30 MB/s", BATCH),
    ("sjf-qmw", 8, "2 GB", 10, None, BATCH),
    ("kubernetes", 6, "2 GB", 8, "25 MB/s", BATCH),
    ("round-robin", 4, "800 MB", 20, None, ONLINE),
    ("kubernetes", 8, "2 GB", 20, None, ONLINE),
    ("sjf-qmw", 5, "1 GB", 20, "60 MB/s", ONLINE),
    ("ilr-sa", 6, "1500 MB", 15, None, ONLINE),
    ("random", 8, "1 GB", 25, "100 MB/s", {"generator": "bursts", "load": 0.3}),
]


def scenario(catalogue: str, number: int) -> tuple[dict, str]:
    policy, count, cache, rate, uplink, arrivals = CASES[number - 1]
    node = {
        "name": "n",
        "count": count,
        "cpu": 4,
        "memory": "4 GB",
        "cache": cache,
        "bandwidth": f"{rate} MB/s",
    }
    made = {
        "seed": 100 + number,
        "nodes": [node],
        "uplink": uplink,
        "images": {"file": str(Path(catalogue).resolve()), "sample": 60},
        "workload": arrivals | {"count": 150, "zipf": 1, "cpu": {"choice": [0.5, 1]}},
    }
    time = round(REAL_SECONDS / testbed.simulate(made, policy).summary["makespan"], 3)
    return made | {"scale": {"size": 0.02, "time": time}}, policy


def main(catalogue: str, first: str = "1", last: str = "10") -> None:
    calibration = testbed.calibrate(nodes=6)
    errors: dict[str, list[float]] = {}
    print("case policy       verdict   real s | ACT and makespan: ideal | calibrated | decisions replayed")
    for number in range(int(first), int(last) + 1):
        made, policy = scenario(catalogue, number)
        validation = testbed.validate(made, policy, calibration=calibration, repeats=1)
        case, line = validation.cases[policy], ""
        for model in ("ideal", "calibrated", "replayed"):
            for metric in ("act", "makespan"):
                error = validation.error(policy, model if model in case.models else "calibrated", metric)
                errors.setdefault(f"{model} {metric}", []).append(abs(error))
                line += f" {error:+7.2%}" if model in case.models else "        "
        summary = case.measured[0].summary
        length = summary["makespan"] * made["scale"]["time"]
        print(
            f"{number:4} {policy:12} {summary['verdict']:8} {length:6.1f} {line}",
            *summary["reasons"],
            flush=True,
        )
    for name, values in errors.items():
        print(f"{name:20} median {median(values):.2%}, worst {max(values):.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
