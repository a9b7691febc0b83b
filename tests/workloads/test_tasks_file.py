from random import Random

import pytest

from workloads.errors import InputError
from workloads.model import Image, Node, Service
from workloads.sources import Context
from workloads.tasks_file import TasksFile

IMAGE = Image.of("redis:6.0.8", [("x", 1)])
SERVICE = Service("s", IMAGE, 0.25, 50, target=3)
USUAL = {"image": IMAGE.name, "arrival": 0, "duration": 1, "cpu": 1, "memory": "1 MB"}


@pytest.fixture
def read(tmp_path):
    def read(*changes):
        rows = [{"task": f"t{at}"} | USUAL | change for at, change in enumerate(changes, 1)]
        header = list({name: None for row in rows for name in row})
        lines = [header, *([str(row.get(name, "")) for name in header] for row in rows)]
        (tmp_path / "tasks.csv").write_text("\n".join(map(",".join, lines)))
        nodes = [Node("pi", 1, 1, 1, 1, {"gpu": 1, "gpu_memory": 9e9})]
        context = Context({IMAGE.name: IMAGE}, nodes, Random(), {"s": SERVICE}, tmp_path)
        return TasksFile(file="tasks.csv").tasks(context)

    return read


def test_the_optional_columns(read):
    child, burner, request = read(
        {"after": "t2  t3 t2", "input_kb": 3, "node": "pi", "gpu": 1, "gpu_memory": "2 GB", "x": 1, "y": 2},
        {"duration": "", "work": 3, "cpu": "500m", "deadline": "1 min"},
        {"service": "s", "image": "", "cpu": "", "memory": ""},
    )
    assert (child.after, child.input, child.node, child.position) == (("t2", "t3"), 3000, "pi", (1, 2))
    assert child.resources == (("gpu", 1), ("gpu_memory", 2e9))
    assert (burner.duration, burner.work, burner.deadline) == (6, 3, 60)
    assert (request.image, request.cpu, request.memory, request.deadline) == (IMAGE, 0.25, 50, 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "t1"}, "already on line 2"),
        ({"image": "redis:6"}, 'closest: "redis:6.0.8"'),
        ({"node": "pie"}, 'closest: "pi"'),
        ({"memory": 512}, "needs a unit"),
        ({"cpu": ""}, "cpu is empty"),
        ({"duration": ""}, "give a duration or work"),
        ({"arrival": -1}, "negative"),
        ({"after": "t9"}, 'no task "t9"'),
        ({"after": "t2"}, "in a circle: t2 → t2"),
        ({"work": 1, "command": "true"}, "not both"),
        ({"command": "echo 'a"}, "no closing quotation"),
        ({"service": "s"}, "takes its cpu from service"),
        ({"service": "z"}, 'service "z" is not'),
        ({"x": 1}, "both x and y"),
    ],
)
def test_a_refusal_names_the_line(read, change, words):
    with pytest.raises(InputError, match=f"tasks.csv line 3: .*{words}"):
        read({}, change)


def test_a_long_chain_needs_no_deep_stack(read):
    assert len(read({}, *({"after": f"t{at}"} for at in range(1, 5000)))) == 5000
