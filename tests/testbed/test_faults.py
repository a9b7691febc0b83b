"""Faults on the virtual clock, with times worked out by hand."""

import pytest

from testbed import InputError, Result, simulate
from testbed.chaos.simulated import policies, problems, simulate_one
from testbed.invariants import violations
from testbed.scenario_file import load_scenario
from testbed.transfers import transfers
from workloads.faults import Fault

HEADER = "task,image,arrival,duration,cpu,memory_mb,node,work"


@pytest.fixture
def write(tmp_path):
    """Two nodes of one core on links of 1 MB/s. Image `big` has 10 MB, and `warm` is there already."""

    def write(tasks, faults, more=""):
        (tmp_path / "layers.csv").write_text("image,position,digest,size_mb\nbig,0,b,10\nwarm,0,w,1")
        (tmp_path / "tasks.csv").write_text("\n".join([HEADER, *tasks.split()]))
        (tmp_path / "s.yaml").write_text(
            "nodes: [{name: n, count: 2, cpu: 1, memory: 1 GB, cache: 1 GB, "
            "bandwidth: 1 MB/s, warm: [warm]}]\n"
            f"images: {{file: layers.csv}}\nworkload: {{file: tasks.csv}}\nfaults: [{faults}]\n{more}"
        )
        return tmp_path / "s.yaml"

    return write


def rows(path, policy="round-robin"):
    result = simulate(path, policy)
    assert violations(result) == []
    return result.tasks.set_index("task")


@pytest.mark.parametrize(
    ("faults", "more", "start"),
    [
        ("{at: 4, kind: bandwidth, node: n, bandwidth: 3 MB/s}", "", 6),
        ("{at: 4, kind: bandwidth, node: n-1, bandwidth: 0.5 MB/s, duration: 4}", "", 12),
        ("{at: 4, kind: bandwidth, node: n-1, bandwidth: 3 MB/s}", "uplink: 2 MB/s", 7),
        ("{at: 4, kind: bandwidth, node: n-2, bandwidth: 3 MB/s}", "", 10),
        ("{at: 4, kind: registry-down, duration: 25}", "", 35),
        ("{at: 4, kind: partition, node: n-1, duration: 5}", "", 15),
        ("{at: 4, kind: crash, node: n-1, duration: 5}", "", 19),
        ("{at: 4, kind: restart, node: n-1}", "", 14),
        ("{at: 4, kind: partition, node: n-1, duration: 11}", "", 25),
        ("{at: 4, kind: join, node: n-1}", "", 14),
    ],
)
def test_a_pull_of_ten_seconds_meets_a_fault(write, faults, more, start):
    assert rows(write("a,big,0,1,1,1,n-1,", faults, more)).start["a"] == pytest.approx(start)


def test_a_trace_gives_the_rate_and_is_saved_with_the_result(write, tmp_path):
    (tmp_path / "link.csv").write_text("at,bandwidth\n2,16 Mbit/s\n4,0.5 MB/s\n")
    path = write("a,big,0,1,1,1,n-1,", "{kind: bandwidth, node: n-1, file: link.csv}")
    result = simulate(path, "random", out=tmp_path / "out")
    assert list(result.outcomes.start) == [12]  # 2 MB, 4 MB, and 4 MB in 8 s
    saved = Result.load(tmp_path / "out").scenario.faults
    assert saved == (Fault(2, "bandwidth", "n-1", 2e6), Fault(4, "bandwidth", "n-1", 5e5))
    assert transfers(result)[0].ideal == pytest.approx(12)  # what a verdict would hold the link to


def test_a_load_slows_what_burns_but_not_what_holds(write):
    path = write(
        "burns,warm,0,,1,1,n-1,10 holds,warm,0,10,1,1,n-2,",
        "{at: 2, kind: load, node: n, cpu: 3, duration: 8}",
    )
    assert rows(path).end.to_dict() == {"burns": 16, "holds": 10}  # 2 s, 2 s in 8, and 6 s


def test_a_lost_task_runs_elsewhere_and_each_attempt_is_recorded(write):
    result = simulate(write("a,warm,0,10,1,1,,", "{at: 4, kind: crash, node: n-1}"), "round-robin")
    assert result.tasks[["node", "status", "start", "end", "attempts"]].to_numpy().tolist() == [
        ["n-2", "done", 4, 14, 2]
    ]
    story = result.events.query("kind in ('start', 'lost', 'end')")[["kind", "attempt"]]
    assert story.to_numpy().tolist() == [["start", 1], ["lost", 1], ["start", 2], ["end", 2]]
    assert result.summary["lost_attempts"] == 1


@pytest.mark.parametrize(("duration", "node", "end", "second"), [(10, "n-1", 5, 12), (10.5, "n-2", 17, 12.5)])
def test_a_partition_is_a_loss_only_once_it_outlasts_lost_after(write, duration, node, end, second):
    fault = f"{{at: 2, kind: partition, node: n-1, duration: {duration}}}"
    found = rows(write("a,warm,0,5,1,1,, b,warm,6,1,1,1,n-1,", fault))
    assert (found.node["a"], found.end["a"], found.start["b"]) == (node, end, second)


@pytest.mark.parametrize("policy", ["round-robin", "first-fit", "sjf-qmw", "ilr-sa", "cloudfit"])
def test_tasks_wait_for_a_node_that_returns_and_are_rejected_if_none_does(write, policy):
    faults = "{at: 1, kind: crash, node: n-1, duration: 50}, {at: 1, kind: crash, node: n-2}"
    found = rows(write("a,warm,0,5,1,1,, b,warm,0,5,1,1,n-2, c,warm,0,5,1,1,n-2,", faults), policy)
    assert list(found.status) == ["done", "rejected", "rejected"]
    assert found.end["a"] == pytest.approx(56, abs=1)
    assert "the node is down" in found.reason["c"]


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ("{at: 1, kind: crsh, node: n}", 'no kind "crsh".*"crash"'),
        ("{at: 1, kind: crash, node: n-3}", 'no node "n-3"'),
        ("{kind: crash, node: n}", "needs at"),
        ("{at: 1, kind: load, node: n}", "needs cpu"),
        ("{at: 1, kind: registry-down, node: n}", "takes no node"),
        ("{at: 1, kind: join, node: n, duration: 2}", "takes no duration"),
        ("{at: 1, kind: heal, node: n-1}", "is up then, and must be partitioned"),
        (
            "{at: 1, kind: crash, node: n-1}, {at: 2, kind: partition, node: n-1}",
            "faults.1: .* is crashed then",
        ),
        ("{at: 1, kind: crash, node: n-1}, {at: 2, kind: join, node: n-1}", "use restart"),
        ("{at: 1, kind: partition, node: n-1}", "never healed"),
        ("{at: 1, kind: registry-down}", "never comes back"),
    ],
)
def test_an_impossible_fault_is_refused_with_its_line(write, faults, words):
    with pytest.raises(InputError, match=f"s.yaml line 4: .*{words}"):
        load_scenario(write("a,warm,0,1,1,1,,", faults))


@pytest.mark.parametrize("policy", policies())
def test_random_faults_break_no_invariant(policy):
    first = policies().index(policy) * 100
    assert [(s, p) for s in range(first, first + 15) for p in problems(simulate_one(s, policy))] == []
