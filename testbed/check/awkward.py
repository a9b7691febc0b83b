"""Small scenarios with the things that a first policy tends to forget."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from workloads.model import Image, Node, Service, Task
from workloads.scenario import Scenario

MB = 10**6


def scenarios() -> Iterator[Scenario]:
    rng = Random(0)
    # Layers of equal sizes make ties, and ties are where a stray source of order shows.
    pool = [(f"layer-{number}", rng.choice([10, 10, 20, 40]) * MB) for number in range(14)]
    images = [Image.of(f"image-{number}", rng.sample(pool, rng.randint(1, 4))) for number in range(12)]
    images += [Image.of("repeats", [pool[0], pool[1], pool[0]]), Image.of("empty", [("nothing", 0)])]
    usual = Node("node", cpu=2, memory=1000 * MB, cache=180 * MB, bandwidth=10 * MB)
    alike = [replace(usual, name=f"node-{number}") for number in range(1, 6)]
    small = replace(usual, name="small", cpu=0.5, memory=200 * MB, cache=40 * MB, bandwidth=MB)
    large = replace(usual, name="large", cpu=8, cache=500 * MB, resources={"gpu": 1}, warm=(images[0],))

    def tasks(count: int, span: int) -> list[Task]:
        return [
            Task(
                f"t{number}",
                rng.choice(images),
                arrival=float(rng.randint(0, span)),
                duration=rng.choice([0.0, 2.0, 5.0, 5.0, 20.0]),
                cpu=rng.choice([0.5, 1, 2]),
                memory=rng.choice([100, 400]) * MB,
            )
            for number in range(count)
        ]

    def scenario(name: str, nodes: list[Node], workload: list[Task]) -> Scenario:
        return Scenario(name, 1, nodes, {image.name: image for image in images}, workload)

    yield scenario("one task on one node", [usual], tasks(1, 0))
    yield scenario("a batch on equal nodes with tight caches", alike, tasks(60, 0))
    yield replace(scenario("arrivals behind a shared uplink", alike, tasks(80, 150)), uplink=15 * MB)

    mixed = tasks(40, 30)
    mixed[::7] = [replace(task, node="node") for task in mixed[::7]]
    mixed[1::7] = [replace(task, resources=(("gpu", 1),)) for task in mixed[1::7]]
    mixed[2] = replace(mixed[2], cpu=64)
    yield scenario("unequal nodes, pinned tasks and a GPU", [small, usual, large], mixed)

    linked = tasks(30, 5)
    for at, task in enumerate(linked):
        after = tuple(parent.name for parent in rng.sample(linked[:at], min(at, 2)))
        linked[at] = replace(task, job="job", after=after, input=rng.choice([0, 5 * MB]))
    yield scenario("a job with dependencies and inputs", alike[:3], linked)

    service = Service("service", images[-2], cpu=0.25, memory=50 * MB, target=3)
    served = tasks(40, 40)
    served[::2] = [
        Task(task.name, service.image, task.arrival, 1, 0.25, 50 * MB, deadline=3, service=service)
        for task in served[::2]
    ]
    hosts = [replace(node, cpu=4, cache=300 * MB, services=(service,)) for node in alike[:2]]
    yield replace(scenario("a service, and decisions in slots", [*hosts, usual], served), slot=1.0)
