from collections import Counter
from random import Random

import numpy as np
import pytest

from workloads.generators.dockerhub import DockerHub
from workloads.model import layer_sizes


def catalogue(seed):
    return list(DockerHub(count=247).images(Random(seed)).values())


def figures(images):
    sizes, layers = [image.size / 1e6 for image in images], list(layer_sizes(images).values())
    bases = Counter(image.stack[0] for image in images).values()
    return [
        *np.percentile(sizes, [10, 50, 90]),
        np.median([len(image.stack) for image in images]),
        len(layers),
        sum(sizes) / 1e3,
        sum(layers) / 1e9,
        sum(count * (count - 1) for count in bases) / (247 * 246),
        np.mean([size < 5100 for size in layers]),
    ]


def test_a_typical_catalogue_is_within_15_percent_of_the_real_one():
    """Over other seeds than those that the constants were fitted on."""
    typical = np.median([figures(catalogue(seed)) for seed in range(100, 140)], axis=0)
    assert list(typical) == pytest.approx([12, 132, 377, 8, 1164, 44.39, 29.47, 0.078, 0.5], rel=0.15)


def test_layers_are_shared_only_as_prefixes():
    below = {}
    for image in catalogue(1):
        for at, layer in enumerate(image.stack):
            assert below.setdefault(layer, image.stack[:at]) == image.stack[:at]
