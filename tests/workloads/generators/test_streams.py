from collections import Counter
from itertools import pairwise
from statistics import fmean, stdev

import pytest

from testbed import InputError, load_scenario


def tasks(seed=1, **workload):
    node = {"name": "n", "count": 2, "cpu": 4, "memory": "1 GB", "cache": "1 GB", "bandwidth": "1 MB/s"}
    data = {"nodes": [node], "images": {"generator": "dockerhub", "count": 3}, "workload": workload}
    return load_scenario(data, seed).tasks


def test_a_batch_arrives_at_once_and_zipf_ranks_its_images():
    batch = tasks(generator="batch", count=22_000, zipf=1)
    assert {task.arrival for task in batch} == {0}
    counts = [count for _, count in Counter(task.image for task in batch).most_common()]
    assert counts == pytest.approx([12_000, 6000, 4000], rel=0.04)


def test_poisson_gaps_are_exponential():
    gaps = [b.arrival - a.arrival for a, b in pairwise(tasks(generator="poisson", count=20_000, rate=4))]
    assert (fmean(gaps), stdev(gaps)) == pytest.approx((0.25, 0.25), rel=0.03)


@pytest.mark.parametrize("generator", ["poisson", "bursts"])
@pytest.mark.parametrize("length", [{"duration": {"exponential": 1, "step": 1}}, {"work": 3}])
def test_load_is_the_share_of_cores_asked_for(generator, length):
    made = tasks(generator=generator, count=30_000, load=0.7, cpu={"choice": [1, 2]}, **length)
    assert sum(task.cpu * task.duration for task in made) / made[-1].arrival / 8 == pytest.approx(
        0.7, rel=0.05
    )


def test_bursts_have_their_size():
    arrivals = Counter(task.arrival for task in tasks(generator="bursts", count=11, rate=1, size=4))
    assert (list(arrivals.values()), min(arrivals)) == ([4, 4, 3], 0)
    assert len(tasks(generator="bursts", count=3, rate=1, size=1e25)) == 3


def test_another_rate_moves_the_same_tasks_and_another_seed_draws_others():
    slow, fast, other = (
        [(task.image.name, task.duration, task.arrival * rate) for task in made]
        for seed, rate in ((1, 1), (1, 2), (2, 1))
        for made in [tasks(seed, generator="poisson", count=20, rate=rate)]
    )
    assert slow == fast != other


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either rate"),
        ({"rate": 1, "load": 1}, "either rate"),
        ({"rate": 0}, "above zero"),
        ({"rate": 1e-300}, "raise the rate"),
        ({"load": 1, "cpu": 0}, "use CPU"),
        ({"rate": 1, "count": 10**9}, "less than or equal to 5000000"),
        ({"rate": 1, "work": 1, "duration": 1}, "either duration or work"),
        ({"rate": 1, "resources": {"gpu": 1}}, 'no node has "gpu"'),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(InputError, match=words):
        tasks(**{"generator": "poisson", "count": 5} | settings)
