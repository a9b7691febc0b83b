"""Builds a scenario in Python, simulates two policies, and looks at the results in pandas."""

import testbed

scenario = {
    "nodes": [
        {"name": "pi", "count": 4, "cpu": 4, "memory": "2 GB", "cache": "2 GB", "bandwidth": "10 MB/s"}
    ],
    "images": {"generator": "dockerhub", "count": 30},
    "workload": {"generator": "poisson", "count": 500, "load": 0.3, "zipf": 1},
}
for policy in ("kubernetes", "layerwise"):
    tasks = testbed.simulate(scenario, policy).tasks
    waits = tasks.start - tasks.arrival
    print(f"{policy}: 95% of tasks start within {waits.quantile(0.95):.1f} s")
