"""One log written by hand is sound; each doctored copy of it must fail the checker that it is aimed at."""

from dataclasses import replace

import pytest

from testbed import Image, Node, Result, Scenario, Task, invariants
from workloads.model import Service

A = Image.of("a", [("base", 40), ("a1", 20)])
B = Image.of("b", [("base", 40), ("b1", 50)])
NODE = Node("n", cpu=2, memory=100, cache=100, bandwidth=10, resources={"gpu": 1})
GPU = (("gpu", 1),)
TASKS = {
    "t1": Task("t1", A, 0, 4, 1, 60, resources=GPU),
    "t2": Task("t2", A, 1, 2, 1, 40, input=10),
    "t3": Task("t3", B, 0, 1, 2, 100, after=("t1",), resources=GPU),
}
LOG = [
    (0, "dispatch", "n", "t1", 1, 1),
    (0, "admit", "n", "t1", 1, None),
    (0, "pull", "n", "t1", 1, ("base", "a1")),
    (1, "dispatch", "n", "t2", 1, 1),
    (1, "admit", "n", "t2", 1, None),
    (6, "pulled", "n", "t1", 1, 60),
    (6, "start", "n", "t1", 1, None),
    (6, "fetch", "n", "t2", 1, None),
    (7, "fetched", "n", "t2", 1, 10),
    (7, "start", "n", "t2", 1, None),
    (9, "end", "n", "t2", 1, "done"),
    (10, "end", "n", "t1", 1, "done"),
    (10, "dispatch", "n", "t3", 1, 2),
    (10, "admit", "n", "t3", 1, None),
    (10, "evict", "n", None, 0, ("a1",)),
    (10, "pull", "n", "t3", 1, ("b1",)),
    (15, "pulled", "n", "t3", 1, 50),
    (15, "start", "n", "t3", 1, None),
    (16, "end", "n", "t3", 1, "done"),
    (16, "stop", None, None, 0, None),
]


def result(log=LOG, node=NODE, info=None, tasks=TASKS, **changes):
    tasks = [replace(task, **changes.get(name, {})) for name, task in tasks.items()]
    scenario = Scenario("s", 1, [node, replace(node, name="m")], {"a": A, "b": B}, tasks)
    return Result(scenario, [field for event in log for field in event], info or {})


def place(kind, task):
    return next(at for at, event in enumerate(LOG) if (event[1], event[3]) == (kind, task))


def without(kind, task=None):
    return [event for at, event in enumerate(LOG) if at != place(kind, task)]


def swapped(kind, task, *events):
    return [*LOG[: place(kind, task)], *events, *LOG[place(kind, task) + 1 :]]


def after(kind, task, *events):
    return swapped(kind, task, LOG[place(kind, task)], *events)


def evict(time, layer):
    return time, "evict", "n", None, 0, (layer,)


SUBMIT = (0, "submit", None, None, 0, None)


def twice(status):
    """Where nodes schedule themselves, m also runs t1."""
    steps = ("dispatch", 1), ("admit", None), ("start", None), ("end", status)
    rerun = [(11, kind, "m", "t1", 2, detail) for kind, detail in steps]
    return [(0, "warm", "m", None, 0, A.stack), SUBMIT, *after("end", "t1", *rerun)]


FAULTS = {
    "known_names": [
        (result(after("end", "t2", evict(9, "zz"))), 'no layer "zz"'),
        (result(after("end", "t2", (9, "end", "n", "zz", 1, "done"))), 'no task "zz"'),
        (result(after("end", "t2", (9, "down", "zz", None, 0, None))), "no such node"),
    ],
    "cache_within_capacity": [
        (result(without("evict")), "holds 110 bytes of 100"),
        (result(node=replace(NODE, cache=89)), "holds 90 bytes of 89"),
        (result([(0, "warm", "m", None, 0, ("base", "a1", "b1")), *LOG]), "holds 110 bytes"),
        (result([(0, "warm", "n", None, 0, ("base",)), *LOG]), "pulled though the node has it"),
        (result(after("end", "t2", evict(9, "b1"))), "does not have it"),
    ],
    "quotas_within_capacity": [
        (result(swapped("dispatch", "t2", (1, "dispatch", "n", "t2", 1, 1.01))), "2.01 cores are held of 2"),
        (result(t2={"memory": 41}), "101 bytes of memory are held of 100"),
        (result(t2={"resources": GPU}), "2 gpu are held of 1"),
        (result(t2={"resources": (("tpu", 1),)}), "1 tpu are held of 0"),
    ],
    "layers_present_while_used": [
        (result(after("end", "t2", evict(9, "a1"))), '"a1" is evicted in use'),
        (result(after("pull", "t3", evict(11, "base"))), '"base" is evicted in use'),
        (result(without("pulled", "t3")), 'starts without layer "b1"'),
        (result(swapped("pulled", "t3", (15, "pulled", "n", "t3", 1, None))), 'without layer "b1"'),
        (result(after("end", "t1", evict(10, "base"))), 'starts without layer "base"'),
        (result(after("end", "t1", (10, "down", "n", None, 0, None))), 'starts without layer "base"'),
    ],
    "tasks_end_once": [
        (result(after("end", "t2", (9, "end", "n", "t2", 1, "done"))), "but it has ended"),
        (result(without("end", "t3")), '"t3" has no outcome'),
        (result(after("start", "t2", (8, "start", "n", "t2", 1, None))), "second start"),
        (result(after("start", "t2", (8, "dispatch", "m", "t2", 2, 1))), 'while it is on "n"'),
        (result(after("end", "t2", (9, "reject", None, "t2", 1, "why"))), "while it has ended"),
        (result(after("start", "t2", (8, "lost", "n", "t2", 1, None))), "attempt 1 is not on this node"),
        (result(after("dispatch", "t2", (1, "lost", "n", "t2", 1, None), LOG[3])), "which was lost"),
        (result(without("admit", "t3")), "no admit event before it"),
        (result(without("start", "t3")), "no start event before it"),
        (result(without("dispatch", "t3")), "not on this node"),
        (result(t2={"node": "m"}), 'pinned to "m"'),
        (result(twice("done")), "counted twice"),
        (result(swapped("end", "t2", (9, "end", "n", "t2", 1, "duplicate"))), "a duplicate of nothing"),
        (result([SUBMIT, *after("start", "t2", (8, "dispatch", "n", "t2", 2, 1))]), 'while it is on "n"'),
    ],
    "silent_while_down": [
        (
            result(after("end", "t1", (10, "down", "n", None, 0, None))),
            "dispatch event while the node is down",
        ),
        (result([*LOG[:2], (1, "down", "n", None, 0, None), LOG[-1]]), '"t1" outlives its node'),
    ],
    "starts_after_causes": [
        (result(t2={"arrival": 7.001}), "before its arrival"),
        (result(without("fetched", "t2")), "before its input"),
        (result(t2={"reads": ("o",)}), 'before it has read "o"'),
        (result(swapped("fetched", "t2", (7, "fetched", "n", "t2", 1, None))), "before its input"),
        (result(t2={"after": ("t1",)}), 'before its parent "t1"'),
        (result(swapped("end", "t1", (10, "end", "n", "t1", 1, "failed"))), 'before its parent "t1"'),
        (result(swapped("end", "t2", (6.5, "end", "n", "t2", 1, "done"))), "ends before it starts"),
    ],
}


def test_the_sound_log_passes():
    assert invariants.violations(result()) == []
    assert invariants.violations(result(twice("duplicate"))) == []


def test_every_checker_has_a_doctored_log():
    assert list(FAULTS) == [checker.__name__ for checker in invariants.CHECKERS]


@pytest.mark.parametrize(
    ("checker", "doctored", "words"), [(name, *case) for name, cases in FAULTS.items() for case in cases]
)
def test_a_doctored_log_fails(checker, doctored, words):
    assert words in "\n".join(getattr(invariants, checker)(doctored))
    assert words in "\n".join(invariants.violations(doctored))


@pytest.mark.parametrize(("change", "early"), [({"arrival": 7.5}, 0.5), ({"after": ("t1",)}, 3)])
def test_clock_uncertainty_forgives_just_that_much(change, early):
    assert not invariants.violations(result(info={"clock_uncertainty": early + 0.01}, t2=change))
    assert invariants.violations(result(info={"clock_uncertainty": early - 0.01}, t2=change))


def test_a_run_that_stopped_for_a_reason_may_leave_tasks():
    assert not invariants.violations(result(LOG[:9]))
    assert not invariants.violations(result([*LOG[:9], (7, "stop", None, None, 0, "the horizon")]))


def test_a_failed_pull_frees_its_room_and_a_lost_node_all_that_it_held():
    tasks = {"t1": TASKS["t1"], "t2": Task("t2", B, 0, 1, 2, 100)}
    log = [
        *LOG[:3],
        (1, "pulled", "n", "t1", 1, None),
        (1, "end", "n", "t1", 1, "failed"),
        (1, "dispatch", "n", "t2", 1, 2),
        (1, "admit", "n", "t2", 1, None),
        (1, "pull", "n", "t2", 1, ("base", "b1")),
        (2, "down", "n", None, 0, None),
        (2, "lost", "n", "t2", 1, None),
        (3, "up", "n", None, 0, None),
        (3, "dispatch", "n", "t2", 2, 2),
        (3, "admit", "n", "t2", 2, None),
        (3, "pull", "n", "t2", 2, ("base", "b1")),
        (12, "pulled", "n", "t2", 2, 90),
        (12, "start", "n", "t2", 2, None),
        (13, "end", "n", "t2", 2, "oom"),
        (13, "stop", None, None, 0, None),
    ]
    assert invariants.violations(result(log, tasks=tasks)) == []


def test_services_hold_by_their_load_factors_and_keep_their_layers():
    service = Service("s", A, 1, 10, load_factors=((0, 0.5), (1, 1.0), (2, 1.5)))
    tasks = {name: Task(name, A, 0, 1, 1, 10, service=service) for name in ("r1", "r2")}
    tasks["t"] = Task("t", A, 0, 1, 2, 10)

    def found(cpu, *steps):
        log = [(0, kind, "n", task, 1, None) for kind, task in map(str.split, steps)]
        node = replace(NODE, cpu=cpu, services=(service,))
        return "".join(invariants.quotas_within_capacity(result(log, node, tasks=tasks)))

    assert not found(2.5, "admit r1", "admit r2", "end r1", "end r2", "admit t")
    assert "2.5 cores are held of 2.4" in found(2.4, "admit r1", "admit r2")
    assert "2.5 cores are held of 2.4" in found(2.4, "admit r1", "end r1", "admit t")
    log = [(0, "warm", "n", None, 0, A.stack), evict(1, "a1")]
    assert "in use" in invariants.violations(result(log, replace(NODE, services=(service,))))[0]
