"""Scenarios small enough to work out by hand."""

from workloads.model import Image, Node, Task
from workloads.scenario import Scenario

MB = 10**6
A = Image.of("A", [("base", 10 * MB), ("a", 10 * MB)])
B = Image.of("B", [("base", 10 * MB), ("b", 30 * MB)])


def two_tasks(*more, **settings):
    """On one core at 10 MB/s: t1 pulls 0-2 and runs 2-5; t2 waits until 5, evicts a, pulls 5-8, runs 8-10."""
    tasks = [Task("t1", A, 0, 3, 1, MB), Task("t2", B, 0, 2, 1, MB), *more]
    return Scenario("two", 1, [Node("n", 1, 100 * MB, 40 * MB, 10 * MB)], {"A": A, "B": B}, tasks, **settings)


def batch(nodes, tasks):
    return {
        "name": "batch",
        "nodes": [
            {"name": "pi", "count": nodes, "cpu": 4, "memory": "2 GB", "cache": "1 GB", "bandwidth": "5 MB/s"}
        ],
        "images": {"generator": "dockerhub", "count": 20, "seed": 1},
        "workload": {
            "generator": "batch",
            "count": tasks,
            "duration": {"uniform": [5, 25]},
            "cpu": 1,
            "memory": "256 MB",
        },
    }
