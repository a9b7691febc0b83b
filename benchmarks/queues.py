"""CPU time of the policies that hold tasks: on a large cluster, and in SJF-QMW's heavy case."""

from time import process_time

from testbed import Scenario, load_scenario, simulate

NODES = {"name": "n", "count": 1000, "cpu": 4, "memory": "4 GB", "cache": "2 GB", "bandwidth": "50 MB/s"}
FEW = {"cpu": {"choice": [0.5, 1, 2]}, "memory": {"choice": ["256 MB", "1 GB"]}}
EACH = {"cpu": {"uniform": [0.1, 2]}, "memory": {"uniform": ["50 MB", "2 GB"]}}
CASES = {
    "6 types, 60% load": FEW | {"load": 0.6},
    "6 types, 300% load": FEW | {"load": 3},
    "a type per task, 300% load": EACH | {"load": 3},
}


def report(case: str, scenario: Scenario, *policies: str) -> None:
    for policy in policies:
        began = process_time()
        done = simulate(scenario, policy).summary["done"]
        print(f"{case:28} {policy:11} {process_time() - began:5.1f} s  {done:,} done", flush=True)


def main() -> None:
    heavy = load_scenario("sjf-qmw", settings={"workload.span": 65_536, "horizon": 65_536})
    report("heavy, 65,536 slots", heavy, "fifo-mmbf", "sjf-mmbf", "sjf-qmw")
    for case, demands in CASES.items():
        workload = {"generator": "poisson", "count": 100_000, "zipf": 1, **demands}
        data = {"nodes": [NODES], "images": {"generator": "dockerhub", "count": 60}, "workload": workload}
        report(case, load_scenario(data), "kubernetes", "sjf-qmw", "round-robin")


if __name__ == "__main__":
    main()
