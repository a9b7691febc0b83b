"""CPU time and peak memory of every policy, rule, reader and command, at a usual size and at ten times it.

Usage: python -m benchmarks.growth [policies] [rules] [readers] [commands]
Each figure comes from a process of its own. Exits with 1 if ten times the size costs over 20 times as much.
Commands that need containers are in `scale` and `real_runs`.
"""

import os
import sys
import tempfile
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from subprocess import check_output

import numpy  # noqa: F401 (imported before the forks, so that no policy is charged for it)

import testbed
from testbed.scenario_file import save_scenario
from workloads import plugins

MOST_GROWTH, NOTICEABLE = 20, 0.5
BATCH = {"workload.count": 400}
ONLINE = BATCH | {"workload.generator": "poisson", "workload.load": 0.1}
AXES = {
    "tasks": (ONLINE, ONLINE | {"workload.count": 4000}),
    "nodes": (ONLINE, ONLINE | {"nodes.count": 40}),
    "images": (ONLINE, ONLINE | {"images.count": 200}),
    "backlog": (BATCH, {"workload.count": 4000}),
}
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
too_steep = []


def in_python(work) -> tuple[float, float] | None:
    """CPU seconds of the call, and the peak memory of its process. None if it refuses the input."""
    ours, theirs = get_context("fork").Pipe()
    if (child := os.fork()) == 0:
        try:
            began = time.process_time()
            work()
            theirs.send(time.process_time() - began)
        except testbed.InputError:
            theirs.send(None)
        finally:
            os._exit(0)
    theirs.close()
    seconds, usage = ours.recv(), os.wait4(child, 0)[2]
    return None if seconds is None else (seconds, usage.ru_maxrss * 1024 / 1e6)


def in_shell(*arguments: object) -> tuple[float, float]:
    """A small process starts the command and reports on it, since a child inherits its parent's peak."""
    command = [sys.executable, "-m", "testbed.cli", *map(str, arguments)]
    seconds, kibibytes = check_output([sys.executable, "-S", "-c", WATCHER, *command]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def cell(name: str, usual, large) -> str:
    if not (usual and large):
        return "refused"
    if large[0] > NOTICEABLE and large[0] > MOST_GROWTH * usual[0]:
        too_steep.append(name)
    return f"{usual[0]:.2f} → {large[0]:.2f} s, {usual[1]:.0f} → {large[1]:.0f} MB"


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def along_each_axis(title: str, runs: dict) -> None:
    scenarios = {
        a: [testbed.load_scenario("demo", 5, settings) for settings in pair] for a, pair in AXES.items()
    }
    testbed.simulate("demo", "round-robin")
    header(title, *AXES)
    for name, run in runs.items():
        figures = {axis: [in_python(partial(run, each)) for each in pair] for axis, pair in scenarios.items()}
        row(name, *(cell(f"{name}, {axis}", *pair) for axis, pair in figures.items()))


def policies() -> None:
    names = plugins.names("controller.policies")
    along_each_axis("Policy", {name: partial(testbed.simulate, policy=name) for name in names})


def rules() -> None:
    simulate = partial(testbed.simulate, policy="round-robin")
    along_each_axis(
        "Rule", {name: partial(simulate, eviction=name) for name in plugins.names("node_agent.eviction")}
    )


def readers() -> None:
    def written(kind: str, rows: int, folder: Path) -> dict:
        images, workload = {"generator": "dockerhub"}, {"file": str(folder / "rows.csv")}
        if kind == "layers.csv":
            head, line = "image,position,digest,size_bytes", lambda n: f"i{n // 8},{n % 8},d{n},{n + 100}"
            images, workload = workload, {"generator": "batch", "count": 1}
        elif kind == "tasks.csv":
            head, line = "task,image,arrival,duration,cpu,memory", lambda n: f"t{n},app-1,{n / 7},5.5,1,64 MB"
        elif kind == "azure-2021":
            head, line = "app,func,end_timestamp,duration", lambda n: f"a{n % 50},f{n % 300},{n / 7 + 9},1.5"
            workload["format"] = kind
        else:
            stages = ["M1", "M2", "J3_1_2", "R4_3"]
            head, line = "", lambda n: f"{stages[n % 4]},2,j_{n // 4},1,Terminated,{n + 9},{n + 30},100,0.3"
            workload |= {"format": kind, "jobs": rows // 4}
        (folder / "rows.csv").write_text("\n".join([head, *map(line, range(rows))]))
        node = {"name": "n", "cpu": 4, "memory": "8 GB", "cache": "9 GB", "bandwidth": "9 MB/s"}
        return {"nodes": [node], "images": images, "workload": workload}

    testbed.load_scenario("demo")
    header("Reader", "20,000 → 200,000 rows")
    for kind in ("layers.csv", "tasks.csv", *plugins.names("workloads.traces")):
        with tempfile.TemporaryDirectory() as folder:
            sizes = (20_000, 200_000)
            pair = [in_python(partial(testbed.load_scenario, written(kind, n, Path(folder)))) for n in sizes]
            row(kind, cell(kind, *pair))


def commands() -> None:
    from testbed.report.rebuilding import rebuild

    def both_ways(tasks: int, folder: Path) -> dict:
        save_scenario(testbed.load_scenario("demo", 5, ONLINE | {"workload.count": tasks}), folder / "s")
        file, run, both = folder / "s/scenario.yaml", folder / "run", ["random", "kubernetes"]
        return {
            "simulate": (
                in_shell("simulate", file, "--policy", "ilr-sa", "--out", run),
                in_python(lambda: testbed.simulate(file, "ilr-sa", out=folder / "again")),
            ),
            "report": (in_shell("report", run), in_python(lambda: rebuild(run))),
            "compare": (
                in_shell(
                    "compare", file, *(f"--policy={p}" for p in both), "--jobs=1", "--out", folder / "a"
                ),
                in_python(lambda: testbed.compare(file, both, jobs=1, out=folder / "b")),
            ),
        }

    with tempfile.TemporaryDirectory() as folder:
        usual, large = (both_ways(tasks, Path(folder, str(tasks))) for tasks in (1000, 10_000))
    header("1,000 → 10,000 tasks", "CLI", "Python, after its imports")
    for name in usual:
        row(name, *(cell(name, *pair) for pair in zip(usual[name], large[name], strict=True)))
    header("Command", "CLI")
    for command in ("--help", "policies", "scenarios", "schema", "check round-robin"):
        row(command, "{:.2f} s, {:.0f} MB".format(*in_shell(*command.split())))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["policies", "rules", "readers", "commands"]:
        {each.__name__: each for each in (policies, rules, readers, commands)}[part]()
    sys.exit(f"grows faster than its job: {'; '.join(too_steep)}" if too_steep else 0)
