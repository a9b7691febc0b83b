from collections import Counter
from statistics import fmean, pstdev

import pytest

from testbed import InputError, load_scenario


def test_the_bundled_scenario_has_the_authors_values():
    scenario = load_scenario("gru-sac")
    tasks, per_slot = scenario.tasks, Counter(task.arrival for task in scenario.tasks)
    assert (len(scenario.nodes), len(scenario.images), len(per_slot)) == (15, 50, 2000)
    assert set(per_slot.values()) == set(range(2, 21))
    assert {task.deadline for task in tasks} == {3, 4, 5}
    assert all(1.5 <= task.work <= 2.5 and task.input <= 10_000 for task in tasks)
    assert all(3e6 <= image.size <= 15e6 for image in scenario.images.values())
    indices = [int(task.image.name.removeprefix("service-")) - 1 for task in tasks]
    # Truncation takes half an image off the mean of Normal(25, 8).
    assert (fmean(indices), pstdev(indices)) == pytest.approx((24.5, 8), abs=0.2)


def test_a_seed_changes_the_requests_and_not_the_cluster():
    one, other = (load_scenario("gru-sac", seed, {"workload.slots": 5}) for seed in (1, 2))
    assert repr(one.nodes) == repr(other.nodes) and repr(one.images) == repr(other.images)
    assert [task.work for task in one.tasks] != [task.work for task in other.tasks]


@pytest.mark.parametrize(("key", "value", "words"), [("least", 30, "above most"), ("most", 10**6, "limit")])
def test_impossible_sizes_are_refused(key, value, words):
    with pytest.raises(InputError, match=words):
        load_scenario("gru-sac", settings={f"workload.{key}": value})
