from collections import Counter
from statistics import mean, median, quantiles

import pytest

from testbed import InputError, load_scenario, simulate


def ojts(**settings):
    return load_scenario("ojts", settings={f"workload.{key[1]}.{key[3:]}": v for key, v in settings.items()})


def test_requests_follow_the_papers_table():
    requests = [task for task in ojts().tasks if task.service]
    assert len(requests) == pytest.approx(90 * 40, rel=0.06)
    assert 89 < requests[-1].arrival < 90
    table = {
        "face-recognition": (3, 2, 3, 5, 10),
        "object-detection": (3, 2, 5, 10, 20),
        "image-processing": (5, 4, 10, 20, 40),
        "search": (1, 2, 2, 5, 12),
    }
    for name, (cpu, memory, target, least, most) in table.items():
        own = [task for task in requests if task.service.name == name]
        assert len(own) == pytest.approx(len(requests) / 4, rel=0.12)
        assert {(task.cpu, task.memory, task.deadline) for task in own} == {(cpu, memory * 10**9, target)}
        assert {task.duration for task in own} == {tenths / 10 for tenths in range(least, most + 1)}


def test_a_higher_rate_keeps_the_requests_and_adds_more():
    slow, fast = ([t.duration for t in ojts(w0_rate=rate).tasks if t.service] for rate in (5, 10))
    assert len(fast) > 1.7 * len(slow) and fast[: len(slow)] == slow


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"w0_services": {"serch": {"duration": 1}}}, 'service "serch" is not .*closest: "search"'),
        ({"w0_rate": 1e9}, "the limit is 5,000,000; lower the rate"),
    ],
)
def test_bad_requests_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ojts(**settings)


def test_jobs_have_the_shape_of_the_trace():
    tasks = [t for t in ojts(w0_span=1, w1_count=1500, w1_max_duration=None).tasks if t.job]
    instances = Counter(task.name.rpartition(".")[0] for task in tasks)
    stages = [task for task in tasks if task.name.endswith(".1")]
    sizes = list(Counter(stage.job for stage in stages).values())
    assert (min(sizes), max(instances.values())) == (2, 20)
    assert 3 <= median(sizes) <= 4
    assert quantiles(sizes, n=10)[-1] == pytest.approx(11, abs=2)
    assert mean(count == 1 for count in instances.values()) == pytest.approx(0.62, abs=0.03)
    assert mean(not stage.after for stage in stages) == pytest.approx(0.38, abs=0.05)
    assert quantiles([stage.duration for stage in stages]) == pytest.approx([3, 7, 35], rel=0.2)
    assert sorted({task.arrival for task in tasks})[:3] == [0, 30, 60]


def test_an_instance_starts_on_a_whole_second_after_every_instance_of_its_parents():
    result = simulate(ojts(w0_rate=5, w1_count=8), "worst-fit")
    table = result.tasks.set_index("task")
    stages = table.index.str.rpartition(".").get_level_values(0)
    last_ends = table["end"].groupby(stages).max()
    assert (table["status"] == "done").all()
    for task in result.scenario.tasks:
        start, tick = table["start"][task.name], 0.2 if task.service else 1
        assert start / tick == pytest.approx(round(start / tick))
        assert all(start >= last_ends[parent.rpartition(".")[0]] for parent in task.after)
    assert max(len(task.after) for task in result.scenario.tasks) > 5
