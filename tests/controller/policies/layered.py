"""Small scenarios over layered images, in MB and seconds."""

from random import Random

from workloads.model import Image, Node, Task
from workloads.scenario import Scenario

MB = 10**6
SIZES = {"a": 4, "b": 2, "c": 1, "d": 3, "e": 1}
STACKS = {"P": "ab", "Q": "de", "R": "abc", "S": "d"}


def catalogue(stacks=STACKS, sizes=SIZES):
    return {name: Image.of(name, [(one, sizes[one] * MB) for one in stack]) for name, stack in stacks.items()}


def node(name="n1", cpu=1, cache=8, bandwidth=1, **more):
    return Node(name, cpu, 1000 * MB, cache * MB, bandwidth * MB, **more)


def batch(order, nodes=None, images=None, duration=2):
    """By default ILR-SA's worked example: one node with 8 MB of cache and 1 MB/s runs a task at a time."""
    images = images or catalogue()
    tasks = [Task(f"{name}{at}", images[name], 0, duration, 1, MB) for at, name in enumerate(order)]
    return Scenario("batch", 1, nodes or [node()], images, tasks)


def random_images(rng, count):
    """Any subsets of eight layers, so sharing is not a tree."""
    sizes = {layer: rng.randint(1, 9) for layer in "abcdefgh"}
    return catalogue({f"i{at}": rng.sample(sorted(sizes), rng.randint(1, 3)) for at in range(count)}, sizes)


def random_batch(seed, tasks, nodes, images=5):
    """Unequal nodes with tight caches, some of them warm, and unequal tasks."""
    rng = Random(seed)
    images = random_images(rng, images)
    pool = list(images.values())
    made = [
        node(
            f"n{at}",
            rng.choice([1, 2, 3]),
            rng.choice([27, 30, 80]),
            rng.choice([1, 2, 5]),
            warm=tuple(rng.sample(pool, rng.choice([0, 0, 1]))),
        )
        for at in range(nodes)
    ]
    work = [
        Task(
            f"t{at}",
            rng.choice(pool),
            0,
            rng.uniform(0.5, 9),
            rng.choice([0.3, 0.5, 1]),
            rng.randint(1, 600) * MB,
        )
        for at in range(tasks)
    ]
    return Scenario("random", seed, made, images, work)
