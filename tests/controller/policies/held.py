"""Scenarios in which nothing is pulled, for the policies that hold tasks until a node has room."""

from random import Random

from workloads.model import Image, Node, Task
from workloads.scenario import Scenario

GB = 10**9
IMAGE = Image.of("image", [("layer", 1)])


def node(name, cpu, memory, **more):
    return Node(name, cpu, round(memory * GB), **{"cache": GB, "bandwidth": 1e6, "warm": (IMAGE,)} | more)


def task(name, cpu, memory, duration=1, arrival=0, image=IMAGE, **more):
    return Task(name, image, arrival, duration, cpu, round(memory * GB), **more)


def request(name, service, duration=1, arrival=0):
    return Task(name, service.image, arrival, duration, service.cpu, service.memory, service=service)


def scenario(nodes, tasks, seed=1, **more):
    images = {image.name: image for image in [IMAGE, *(each.image for each in tasks)]}
    return Scenario("held", seed, nodes, images, tasks, **more)


def crowded(seed, nodes=3, tasks=60):
    """Unequal nodes, five demands, a few pins, and arrivals that often coincide."""
    rng = Random(seed)
    made = [node(f"n{i}", rng.choice([4, 6, 8]), rng.choice([4, 8])) for i in range(nodes)]
    demands = rng.sample([(cpu, memory) for cpu in (1, 2, 3, 4) for memory in (1, 2, 4)], 5)
    return scenario(
        made,
        [
            task(f"t{i}", *rng.choice(demands), rng.randint(1, 6), i // (4 * nodes) * 2)
            if i % 15
            else task(f"t{i}", 1, 3, 2, i // (4 * nodes) * 2, node=rng.choice(made).name)
            for i in range(tasks)
        ],
    )


def schedule(result):
    return list(zip(result.outcomes.node, result.outcomes.start, strict=True))
