"""Real runs through the whole stack: the catalogue under five policies, the worked example, links and quotas.

Usage: python benchmarks/real_runs.py [catalogue LAYERS_CSV | example | links | quotas]
With no argument, all but the catalogue. Run it on an idle machine.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import testbed

POLICIES = ["ilr-sa", "sjf-qmw", "kubernetes", "round-robin", "random"]
HEADER = "task,image,arrival,duration,cpu,memory_mb"


def run(nodes: dict, layers: list[str], tasks: list[str], policy: str = "round-robin", **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "layers.csv").write_text("\n".join(["image,position,digest,size_mb", *layers]))
        Path(folder, "tasks.csv").write_text("\n".join(tasks))
        scenario = {
            "nodes": [{"name": "n", "cpu": 1, "memory": "1 GB", "cache": "1 GB"} | nodes],
            "images": {"file": f"{folder}/layers.csv"},
            "workload": {"file": f"{folder}/tasks.csv"},
        }
        return testbed.run(scenario, policy, **options)


def catalogue(path: str) -> None:
    print(
        "200 tasks, 60 images, 8 nodes: policy, done, verdict, ACT, tc's payload against the results' bytes"
    )
    scenario = {
        "nodes": [
            {"name": "n", "count": 8, "cpu": 4, "memory": "4 GB", "cache": "2 GB", "bandwidth": "10 MB/s"}
        ],
        "images": {"file": str(Path(path).resolve()), "sample": 60},
        "workload": {"generator": "batch", "count": 200, "cpu": {"choice": [0.5, 1]}},
        "scale": {"size": 0.01, "time": 0.04},
    }
    for policy in POLICIES:
        result = testbed.run(scenario, policy)
        summary = result.summary
        gap = result.info["real_bytes"]["counted_by_tc"] / (summary["bytes_pulled"] * 0.01) - 1
        print(
            f"  {policy:12} {summary['done']} {summary['verdict']} {summary['act']:6.1f} s {gap:+.2%}", end=""
        )
        print("", *summary["reasons"])


def example() -> None:
    print("The worked example, unscaled: order, policy, MB pulled, worst error of a completion")
    sizes, images = {"a": 4, "b": 2, "c": 1, "d": 3, "e": 1}, {"P": "ab", "Q": "de", "R": "abc", "S": "d"}
    layers = [
        f"{i},{n},{layer},{sizes[layer]}" for i, stack in images.items() for n, layer in enumerate(stack)
    ]
    for order, ends in (("PQRS", [8, 14, 19, 24]), ("PRQS", [8, 11, 17, 19])):
        tasks = [HEADER, *(f"{image},{image},0,2,1,64" for image in order)]
        for policy in ("round-robin", "ilr-sa"):
            result = run({"cache": "8 MB", "bandwidth": "1 MB/s"}, layers, tasks, policy, eviction="knapsack")
            errors = [abs(end / ideal - 1) for end, ideal in zip(result.tasks.end, ends, strict=True)]
            worst = f"{max(errors):.2%}" if policy == "round-robin" else ""
            print(f"  {order} {policy:12} {result.summary['bytes_pulled'] / 1e6:g} {worst}")


def links() -> None:
    print("Pulls: nodes, MB/s, seconds, median and worst error against bytes ÷ bandwidth")
    for count, rate, seconds in ((1, 1, 1.2), (1, 10, 1.2), (1, 50, 1.2), (8, 5, 1.2), (8, 5, 2)):
        layers = [f"i{n},0,l{n},{seconds * rate}" for n in range(5)]
        tasks = [HEADER, *(f"t{n}-{m},i{n},0,0.05,1,64" for n in range(5) for m in range(count))]
        errors = (
            run({"count": count, "bandwidth": f"{rate} MB/s"}, layers, tasks).tasks.pull_seconds / seconds - 1
        )
        print(f"  {count} {rate:3} {seconds:3} {median(errors):+.2%} {max(errors, key=abs):+.2%}")


def quotas() -> None:
    tasks = [f"{HEADER},work", "whole,i,0,,1,64,1", "quarter,i,0,,0.25,64,1"]
    rows = run({"bandwidth": "10 MB/s"}, ["i,0,l,1"], tasks).tasks
    whole, quarter = rows.end - rows.start
    print(f"One core-second: {whole:.3f} s at 1 core, {quarter:.3f} s at 0.25, ratio {quarter / whole:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (catalogue, example, links, quotas)}
    if len(sys.argv) > 1:
        parts[sys.argv[1]](*sys.argv[2:])
    else:
        example(), links(), quotas()
