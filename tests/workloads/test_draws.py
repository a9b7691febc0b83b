import math
from random import Random
from statistics import fmean, median

import pytest

from workloads import units
from workloads.draws import draw
from workloads.errors import InputError


@pytest.mark.parametrize(
    ("law", "mean", "middle"),
    [
        ("2 min", 120, 120),
        ({"uniform": [2, "10 s"]}, 6, 6),
        ({"choice": [1, 2, 9]}, 4, 2),
        ({"exponential": 10}, 10, 10 * math.log(2)),
        ({"lognormal": 10, "shape": 1}, 10, 10 * math.exp(-0.5)),
        ({"pareto": 10, "shape": 0.25}, 10, 7.5 * 2**0.25),
        ({"uniform": [0, 3], "step": 1}, 2, 2),
        # An exponential rounded up is geometric.
        ({"exponential": 1, "step": 1}, 1 / (1 - math.exp(-1)), 1),
    ],
)
def test_a_law_has_its_mean_and_median(law, mean, middle):
    made, rng = draw(law, units.seconds), Random(1)
    values = [made(rng) for _ in range(40_000)]
    assert (made.mean, fmean(values), median(values)) == pytest.approx((mean, mean, middle), rel=0.02)


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ({"unifrom": [1, 2]}, 'closest: "uniform"'),
        ({"uniform": [2, 1]}, "2 is above 1"),
        ({"uniform": 3}, "least, most"),
        ({"choice": []}, "least, most"),
        ({"uniform": [1, 2], "choice": [1]}, "exactly one"),
        ({"pareto": 1}, "needs a shape"),
        ({"pareto": 1, "shape": 1}, "no mean"),
        ({"exponential": 1, "shape": 1}, "takes no shape"),
        ({"exponential": 1, "step": 0}, "above zero"),
    ],
)
def test_refusals(law, words):
    with pytest.raises(InputError, match=words):
        draw(law, units.seconds)
