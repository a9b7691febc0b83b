import pytest

from testbed import InputError
from tests.workloads.traces import reading
from tests.workloads.traces.reading import plain

ROWS = ["app,func,end_timestamp,duration", "a,f,20,8", "b,f,15,0", "a,f,12.5,2.5", "a,007,100,70"]


@pytest.fixture
def read(tmp_path):
    def read(rows=ROWS, **settings):
        (tmp_path / "azure.txt").write_text("\n".join(rows))
        return reading.read(tmp_path / "azure.txt", "azure-2021", **settings)

    return read


def times(scenario):
    return [(task.arrival, task.duration) for task in scenario.tasks]


def test_an_invocation_arrives_at_its_end_less_its_duration(read):
    assert times(read()) == [(0, 2.5), (2, 8), (5, 0), (20, 70)]
    assert read().notes == ("azure.txt: took 4 of 4 invocations, of 3 functions",)
    assert times(read(start=11, count=2, speed=2)) == [(0, 8), (1.5, 0)]


def test_a_function_keeps_its_image_and_demand_within_its_app(read):
    first, second, other, _ = read(cpu={"uniform": [0.1, 2]}).tasks
    assert (first.image, first.cpu) == (second.image, second.cpu) and first.cpu != other.cpu
    assert read(cpu={"uniform": [0.1, 2]}, start=13).tasks[0].cpu == other.cpu
    assert len({read(seed=seed).tasks[0].image.name for seed in range(10)}) > 3


def test_order_and_spelling_do_not_matter(read):
    saved = ["App;Func;End Timestamp;Duration (s)", *ROWS[:0:-1]]
    assert plain(read([row.replace(",", ";").replace(".", ",") for row in saved])) == plain(read())


def test_refusals(read):
    with pytest.raises(InputError, match="line 6: duration is empty"):
        read([*ROWS, "a,f,3,"])
    with pytest.raises(InputError, match="no invocation that begins at 31 s or later"):
        read(start=31)


def test_the_real_trace(shared_data):
    tasks = reading.read(shared_data / "azure-functions-2021-head.csv", "azure-2021").tasks
    assert (len(tasks), sum(task.duration == 0 for task in tasks)) == (199, 8)
