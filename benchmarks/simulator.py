"""The simulator against a plain SimPy model on the very same job, and its growth to a million tasks.

Usage: python benchmarks/simulator.py SIMPY_BASELINE.py LAYERS.csv [speed] [api] [cli]

The baseline draws its own tasks. They are recorded as it runs and given to the simulator, so both play the
same arrivals, images, demands and durations on the same nodes. Exits with 1 if a target is missed.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import simpy
import yaml

from controller.strategy import choose_strategy
from testbed import Node, Scenario, Task
from testbed.outcomes import Outcomes
from testbed.simulator import Simulation
from workloads.layers_file import read_images

TASKS, ROUNDS = 100_000, 3
LEAST_SPEED_UP, MOST_GROWTH, MOST_BYTES = 2, 12, 10**9
THROUGH_THE_API = "import sys, testbed; assert testbed.simulate(sys.argv[1], 'round-robin').summary['done']"


def import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("baseline", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_baseline(baseline: ModuleType, catalogue: dict[str, Any]) -> tuple[float, list[Any]]:
    environment, rows = simpy.Environment(), list[Any]()
    environment.process(baseline.arrivals(environment, catalogue, TASKS, rows))
    began = time.process_time()
    environment.run()
    return time.process_time() - began, rows


def same_job(baseline: Any, layers: Path) -> Scenario:
    images, tasks, play = read_images(layers), list[Task](), baseline.Node.task

    def record(
        node: Any, number: int, image: str, _: object, cores: int, mb: int, length: float, __: object
    ) -> Any:
        tasks.append(Task(f"t{number}", images[image], node.env.now, length, cores, mb * 10**6))
        yield node.env.timeout(0)

    baseline.Node.task = record
    run_baseline(baseline, {name: image.layers for name, image in images.items()})
    baseline.Node.task = play
    size = baseline.CORES, baseline.MEMORY_MB * 10**6, baseline.CACHE_BYTES, baseline.BYTES_PER_S
    return Scenario("same", 1, [Node(f"n{at}", *size) for at in range(baseline.NODES)], images, tasks)


def speed(baseline: ModuleType, layers: Path) -> bool:
    scenario, theirs, ours = same_job(baseline, layers), [], []
    catalogue = {name: image.layers for name, image in scenario.images.items()}
    for _ in range(ROUNDS):
        seconds, rows = run_baseline(baseline, catalogue)
        theirs.append(seconds)
        their_wait = statistics.fmean(row[6] - row[4] for row in rows)
        del rows
        simulation = Simulation(scenario, choose_strategy("round-robin"))
        began = time.process_time()
        simulation.play()
        ours.append(time.process_time() - began)
        outcomes = Outcomes(scenario, simulation.log)
        assert len(outcomes.done()) == TASKS
        our_wait = statistics.fmean(outcomes.start) - statistics.fmean(outcomes.ready)
        del simulation, outcomes
    for name, seconds, wait in (("SimPy", theirs, their_wait), ("testbed", ours, our_wait)):
        print(
            f"{name:8}{TASKS / statistics.median(seconds):9,.0f} tasks per CPU-second, {wait:.2f} s to start"
        )
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"speed-up {ratio:.2f} (target: at least {LEAST_SPEED_UP})")
    return ratio >= LEAST_SPEED_UP


def scenario_like(baseline: ModuleType, layers: Path, count: int) -> dict[str, Any]:
    node = {"name": "n", "count": baseline.NODES, "cpu": baseline.CORES, "memory": f"{baseline.MEMORY_MB} MB"}
    return {
        "nodes": [node | {"cache": f"{baseline.CACHE_BYTES} B", "bandwidth": f"{baseline.BYTES_PER_S} B/s"}],
        "images": {"file": str(layers.resolve()), "sample": baseline.IMAGES},
        "workload": {
            "generator": "poisson",
            "count": count,
            "load": baseline.LOAD,
            "duration": {"exponential": baseline.MEAN_RUN_S},
            "cpu": {"choice": list(baseline.TASK_CORES)},
            "memory": {"choice": [f"{size} MB" for size in baseline.TASK_MEMORY_MB]},
        },
    }


def cost(*arguments: str) -> tuple[float, int]:
    """The CPU seconds and the peak bytes of a whole Python process."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert not process.returncode
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def growth(baseline: ModuleType, layers: Path, way: str) -> bool:
    costs = []
    for count in (TASKS, 10 * TASKS):
        with TemporaryDirectory() as folder:
            file = Path(folder) / "scenario.yaml"
            file.write_text(yaml.safe_dump(scenario_like(baseline, layers, count)))
            command = [
                "-m",
                "testbed.cli",
                "simulate",
                str(file),
                "--policy=round-robin",
                f"--out={folder}/out",
            ]
            seconds, peak = cost(*command) if way == "cli" else cost("-c", THROUGH_THE_API, str(file))
        print(f"{way:8}{count:9,} tasks {seconds:6.1f} CPU-s {peak / 1e6:5.0f} MB")
        costs.append(seconds)
    print(f"growth {costs[1] / costs[0]:.1f} (target: at most {MOST_GROWTH}, under {MOST_BYTES / 1e9:g} GB)")
    return costs[1] <= MOST_GROWTH * costs[0] and peak < MOST_BYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("layers", type=Path)
    # A child's peak memory starts from its parent's, so the part that makes this process large goes last.
    parser.add_argument("parts", nargs="*", default=["api", "cli", "speed"])
    given = parser.parse_args()
    baseline = import_file(given.baseline)
    met = [growth(baseline, given.layers, way) for way in ("api", "cli") if way in given.parts]
    if "speed" in given.parts:
        met.append(speed(baseline, given.layers))
    sys.exit(not (met and all(met)))


if __name__ == "__main__":
    main()
