"""CloudFIT on the virtual clock: the worked values, and each of its mechanisms."""

from dataclasses import replace

import pytest

from node_agent.load_average import LoadAverage
from testbed import Image, InputError, Node, Result, Scenario, Task, simulate
from testbed.invariants import violations
from testbed.papers import _cloudfit_cases as cases
from testbed.scenario_file import load_scenario, save_scenario
from workloads.faults import Fault
from workloads.sharing import DataObject, Job, Sharing, locations

IMAGE = Image.of("i", [("l", 10)])
ALONE = "cloudfit,speculation=false"


def task(name, arrival=0, duration=10, **more):
    return Task(name, IMAGE, arrival, duration, 1, 1, **more)


def scenario(tasks, *faults, nodes=2, **sharing):
    specs = [Node(f"n{n + 1}", 1, 100 * (n + 1), 100 * (n + 1), 10, warm=(IMAGE,)) for n in range(nodes)]
    return Scenario("s", 1, specs, {"i": IMAGE}, tasks, faults=faults, sharing=Sharing(**sharing))


def run(given, policy=ALONE, **options):
    result = simulate(given, policy, **options)
    assert violations(result) == []
    return result


def test_the_location_key():
    members, nodes = ["n6", "n2", "n3"], [f"n{n}" for n in range(1, 8)]
    assert [locations(key, members, nodes)[0] for key in ("alpha", "beta")] == ["n6", "n2"]
    assert sorted(locations("alpha", members, nodes)) == nodes


def test_the_load_average():
    load = LoadAverage(value=0.5)
    load.change(0, 1.5)
    assert [round(load.at(now), 4) for now in (40, 44.9, 45)] == [0.9866, 0.9866, 1.0276]


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize(
    ("given", "policy", "makespan", "runs"),
    [
        (cases.partition(cut=False), ALONE, 20, 4),
        (cases.partition(cut=True), ALONE, 40, 8),
        (cases.straggler(), "cloudfit,delay=5", 20, 3),
        (cases.straggler(), ALONE, 100, 2),
        (cases.straggler(), "cloudfit,delay=30", 40, 3),
    ],
)
def test_the_worked_values(given, policy, makespan, runs, seed):
    summary = run(given, policy, seed=seed).summary
    assert (summary["makespan"], summary["runs"], summary["done"]) == (makespan, runs, len(given.tasks))


def test_context_holds_a_node_back_until_its_load_has_fallen():
    # Beside 0.5, a task takes the load to 1.5 × (1 − e^(−14/12)) = 1.033 at 70 s, and it is 0.990 at 75 s.
    given = scenario([task("a", duration=72), task("b", after=("a",))], Fault(0, "load", "n1", 0.5), nodes=1)
    assert run(given, "cloudfit-context").outcomes.start[1] == 75
    assert run(given, "cloudfit").outcomes.start[1] == 72


def test_a_load_that_never_falls_ends_the_run():
    result = run(scenario([task("a", 100)], Fault(0, "load", "n1", 2), nodes=1), "cloudfit-context")
    assert result.outcomes.status == ["rejected"]


def test_a_node_that_joins_catches_up():
    result = run(scenario([task(f"t{n}") for n in range(6)], Fault(25, "join", "n2")))
    assert (result.summary["runs"], result.summary["makespan"]) == (6, 45)


def test_a_heal_merges_what_both_sides_have_done():
    tasks = [task(f"t{n}") for n in range(10)]
    result = run(scenario(tasks, Fault(0, "partition", "n2"), Fault(25, "heal", "n2")))
    assert result.events.query("kind == 'start' and time > 25").task.is_unique
    early = set(result.events.query("kind == 'start' and time < 25").task)
    assert result.summary["runs"] == 6 + 10 - len(early)


@pytest.mark.parametrize(
    ("fault", "makespan"),
    [([Fault(3, "crash", "n2")], 20), ([Fault(3, "partition", "n2"), Fault(99, "heal", "n2")], 23)],
)
def test_without_speculation_a_silent_nodes_task_is_still_taken_over(fault, makespan):
    assert run(scenario([task("a"), task("b")], *fault)).summary["makespan"] == makespan


def test_a_job_goes_to_the_less_loaded_of_overlapping_communities():
    tasks = [task(f"t{n}", 30, job="j") for n in range(6)]
    sharing = {
        "communities": {"left": ("n1", "n2"), "right": ("n2", "n3")},
        "jobs": {"j": Job(("left", "right"))},
    }
    for busy, used in (("n1", {"n2", "n3"}), ("n3", {"n1", "n2"})):
        assert (
            set(run(scenario(tasks, Fault(0, "load", busy, 0.5), nodes=3, **sharing)).outcomes.node) == used
        )


@pytest.mark.parametrize("job", [Job(free_memory=150), Job(free_disk=95)])
def test_a_job_runs_only_where_its_requirements_hold(job):
    assert set(run(scenario([task(f"t{n}", job="j") for n in range(4)], jobs={"j": job})).outcomes.node) == {
        "n2"
    }


def test_locality_reads_nothing_over_a_link():
    objects = {f"o{n}": DataObject(50, f"n{n % 2 + 1}") for n in range(8)}
    tasks = [task(name, reads=(name,)) for name in objects]
    given = scenario(tasks, communities={"n1": ("n1",), "n2": ("n2",)}, objects=objects, replicas=1)
    local = run(given, "cloudfit-locality,speculation=false").summary
    assert (local["read_seconds"], local["makespan"]) == (0, 40)
    assert run(given).summary["makespan"] > 40


def handed_on(replicas):
    """n1 writes 50 bytes for n3's community. Then n3 dies, and n4 joins and reads them."""
    tasks = [task("w", node="n1", writes=("o",)), task("r", 50, node="n4", reads=("o",), after=("w",))]
    faults = Fault(40, "crash", "n3"), Fault(45, "join", "n4")
    sharing = {
        "communities": {"c": ("n3", "n4")},
        "objects": {"o": DataObject(50, "c")},
        "replicas": replicas,
    }
    return scenario(tasks, *faults, nodes=4, **sharing)


def test_an_object_outlives_its_primary_and_a_change_of_members(tmp_path):
    result = run(handed_on(3), out=tmp_path / "out")
    writes = [(move["peer"], move["seconds"]) for move in result.outcomes.moves["write"]]
    assert (writes[0], sorted(writes[1:])) == (("n3", 5), [("n1", 0), ("n2", 5)])
    assert (list(result.outcomes.end), result.outcomes.start[1]) == ([20, 65], 55)
    assert Result.load(tmp_path / "out").scenario.sharing == result.scenario.sharing


def test_a_task_fails_when_the_only_copy_is_gone():
    result = run(handed_on(1))
    assert result.outcomes.status == ["done", "failed"]
    assert 'has object "o"' in result.outcomes.reasons[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"after": ()}, "name that in after"),
        ({"reads": ("p",)}, '"p" is not in objects'),
        ({"writes": ("o",)}, "both write"),
    ],
)
def test_an_object_that_cannot_be_there_is_refused(tmp_path, change, words):
    given = handed_on(1)
    save_scenario(replace(given, tasks=[given.tasks[0], replace(given.tasks[1], **change)]), tmp_path)
    with pytest.raises(InputError, match=words):
        load_scenario(tmp_path / "scenario.yaml")


def test_a_central_policy_refuses_objects():
    with pytest.raises(InputError, match="use a cloudfit policy"):
        simulate(handed_on(1), "round-robin")
