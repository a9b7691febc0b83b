from testbed import load_scenario


def read(path, trace, seed=1, **settings):
    return load_scenario(
        {
            "nodes": [{"name": "n", "cpu": 96, "memory": "100 GB", "cache": "99 GB", "bandwidth": "1 GB/s"}],
            "images": {"generator": "dockerhub", "count": 20, "seed": 1},
            "workload": {"file": str(path), "format": trace, **settings},
        },
        seed,
    )


def plain(scenario):
    return [(t.name, t.image.name, t.arrival, t.duration, t.cpu, t.memory, t.after) for t in scenario.tasks]
