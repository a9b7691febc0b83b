from statistics import mean

import pytest

from testbed import load_scenario


def jobs(cpu, **settings):
    tasks = load_scenario("sjf-qmw", settings={"workload.span": 30_000} | settings).tasks
    return [task for task in tasks if task.cpu == cpu]


def test_rates_and_lengths_are_the_papers():
    large, small = jobs(8), jobs(4)
    assert (len(large), len(small)) == pytest.approx((0.08 * 30_000, 0.32 * 30_000), rel=0.06)
    assert all(task.arrival >= 1 and task.arrival % 1 == task.duration % 1 == 0 for task in small)
    for length in (2, 5, 20):
        longer = mean(task.duration > length for task in small)
        assert longer == pytest.approx((1.2 / length) ** (1 / 0.7), rel=0.2)


def test_one_types_rate_leaves_the_other_types_alone():
    before, after = jobs(4), jobs(4, **{"workload.types.0.rate": 0})
    assert [(t.arrival, t.duration) for t in before] == [(t.arrival, t.duration) for t in after]
