"""A catalogue shaped like Docker Hub's official images.

The constants aim at these statistics of 247 linux/amd64 official images of October 2020, from
docker-library/repo-info: images of 12 / 132 / 377 MB at the 10th / 50th / 90th percentile, a median of
8 layers, half of all layers under 5 kB, 8% of image pairs sharing a base, and two thirds of the bytes
distinct. Sharing is always a common prefix.
"""

import math
from itertools import count
from random import Random

from pydantic import Field

from workloads.limits import MAX_IMAGES
from workloads.model import Image
from workloads.sources import ImageSource

MB = 10**6
BASES = [(27, 19), (2.8, 14), (50, 12), (26, 6), (45, 5), (22, 4), (2.8, 4), (76, 2)]
"""The widely used distributions: megabytes, and the percentage of images built on each."""
ON_A_RUNTIME = 0.5
"""The share of a base's images that also have a language runtime in common with others."""
A_VARIANT = 0.5
"""The share of images that are another tag of an earlier one, and differ only in their top layers."""
TINY_LAYERS = 0.7
"""The share of layers that only set a user, a directory or a script."""


class DockerHub(ImageSource):
    """Images with the sizes and the sharing of Docker Hub's official ones."""

    count: int = Field(default=30, gt=0, le=MAX_IMAGES)

    def images(self, rng: Random) -> dict[str, Image]:
        serial = count(1)

        def layer(size: float) -> tuple[str, int]:
            return f"layer-{next(serial)}", max(100, min(round(size), 720 * MB))

        def layers(number: int, megabytes: float) -> list[tuple[str, int]]:
            """Layers of about this total size, of which the first and a few more carry nearly all."""
            shares = [rng.expovariate(1) ** 2 * (i == 0 or rng.random() > TINY_LAYERS) for i in range(number)]
            total = rng.lognormvariate(math.log(megabytes * MB), 0.9) / sum(shares)
            return [layer(share * total or rng.lognormvariate(math.log(600), 1.3)) for share in shares]

        bases = [[layer(size * MB * rng.uniform(0.97, 1.03))] for size, _ in BASES]
        runtimes = [[layers(rng.randint(2, 5), 15 + 1.5 * size) for _ in range(2)] for size, _ in BASES]
        weights = [percent for _, percent in BASES]
        earlier: list[list[list[tuple[str, int]]]] = [[] for _ in BASES]
        images = {}
        for number in range(1, self.count + 1):
            (index,) = rng.choices(range(len(BASES) + 1), [*weights, 100 - sum(weights)])
            if index == len(BASES):
                stack = layers(1, 20)
            else:
                stack = bases[index] + (rng.choice(runtimes[index]) if rng.random() < ON_A_RUNTIME else [])
            small = stack[0][1] < 10 * MB
            own = layers(rng.randint(1, 10), 6 if small else 110)
            if index < len(BASES) and earlier[index] and rng.random() < A_VARIANT:
                other = rng.choice(earlier[index])
                kept = rng.randint(max(1, len(other) - 3), len(other) - 1)
                stack, own = other[:kept], [layer(size * rng.uniform(0.9, 1.1)) for _, size in other[kept:]]
            if index < len(BASES):
                earlier[index].append(stack + own)
            images[f"app-{number}"] = Image.of(f"app-{number}", stack + own)
        return images
