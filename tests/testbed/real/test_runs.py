"""Real runs: what they do, never how fast. The figures are in benchmarks/."""

import csv
import json
import os
import signal

import pytest

import testbed
from testbed.invariants import violations

pytestmark = pytest.mark.usefixtures("stack")
HEADER = "task,image,arrival,duration,cpu,memory_mb"
TWO = "{name: n, count: 2, cpu: 2, memory: 1 GB, cache: 8 MB, bandwidth: 2 MB/s}"


def in_order(images):
    return "\n".join([HEADER, *(f"{image},{image},0,2,1,64" for image in images)])


def leftovers(engine):
    """Task processes, overlay mounts, layers and qdiscs in the test stack."""
    found = []
    for container in engine.containers(os.environ["TESTBED_PROJECT"]):
        if container.service == "node":
            script = (
                "grep ' /store/.* overlay' /proc/mounts; ls /store/l; grep -lE 'crun|busybox' /proc/*/comm"
            )
            found += engine.execute(container, ["sh", "-c", f"({script}) 2>/dev/null; true"]).split()
        elif container.service == "registry":
            found += [q for q in engine.execute(container, ["tc", "qdisc"]).splitlines() if "htb" in q]
    return found


@pytest.mark.parametrize(
    ("order", "policy", "megabytes", "ends"),
    [
        ("PQRS", "round-robin", 16, [8, 14, 19, 24]),
        ("PRQS", "round-robin", 11, [8, 11, 17, 19]),
        ("PQRS", "ilr-sa", 11, None),
    ],
)
def test_worked_example(write_scenario, order, policy, megabytes, ends):
    result = testbed.run(write_scenario(in_order(order)), policy, eviction="knapsack")
    assert result.summary["bytes_pulled"] == megabytes * 10**6
    assert list(result.tasks.status) == ["done"] * 4
    assert violations(result) == []
    real = result.info["real_bytes"]
    assert real["blobs"] == megabytes * 10**5
    assert real["counted_by_tc"] == pytest.approx(real["blobs"], rel=0.02)
    # A busy host can only make it later: a shaped pull never beats its link.
    for measured, ideal in zip(result.tasks.end, ends or [], strict=False):
        assert measured > ideal * 0.98


def test_each_outcome_and_the_others_still_run(write_scenario, tmp_path, engine):
    tasks = f"""
        {HEADER},work,command,after,input_mb
        holds,S,0,1,0.5,64,,,,1
        burns,S,0,,0.5,64,2.5,,,
        speaks,S,0,1,0.5,64,,"sh -c 'echo $((6 * 7))'",holds,
        fails,S,0,1,0.5,64,,sh -c 'exit 3',,
        hog,S,0,1,1,16,,sh -c 'head -c 200m /dev/zero | tail',,
        giant,S,0,1,64,64,,,,
        orphan,S,0,1,1,64,,,fails,
    """
    result = testbed.run(write_scenario(tasks, TWO), "round-robin", out=tmp_path / "out")
    rows = result.tasks.set_index("task")
    assert rows.status.to_dict() == {
        **dict.fromkeys(["holds", "burns", "speaks"], "done"),
        **{"fails": "failed", "hog": "oom", "giant": "rejected", "orphan": "unfinished"},
    }
    assert (rows.output["speaks"], rows.exit_code["fails"]) == ("42\n", 3)
    assert rows.cpu_seconds["burns"] == pytest.approx(2.5 * 0.05, rel=0.3)
    assert rows.input_seconds["holds"] > 0.45  # 1 MB at 2 MB/s
    assert rows.start["speaks"] >= rows.end["holds"]
    assert violations(result) == []
    assert testbed.Result.load(tmp_path / "out").summary == result.summary
    assert leftovers(engine) == []


def test_users_policy_and_rule_from_a_file(write_scenario, tmp_path):
    (tmp_path / "neighbour.py").write_text("LAST = -1\n")
    (tmp_path / "mine.py").write_text(
        "from neighbour import LAST\nfrom testbed import Eviction, Policy\n"
        "class Last(Policy):\n    def place(self, task, cluster):\n"
        "        return cluster.capable(task)[LAST]\n"
        "class Small(Eviction):\n    def score(self, layer, now):\n        return layer.size\n"
    )
    nodes = TWO.replace("cpu: 2", "cpu: 1")
    arguments = write_scenario(in_order("RQ"), nodes), f"{tmp_path}/mine.py:Last"
    for clock in (testbed.run, testbed.simulate):
        result = clock(*arguments, eviction=f"{tmp_path}/mine.py:Small")
        assert set(result.tasks.node) == {"n-2"}
        # Q needs 4 MB and 1 is free: the two smallest of a 4, b 2 and c 1 go.
        assert list(result.events.query("kind == 'evict'").detail) == [("c", "b")]


def test_warm_cache_services_and_radio(write_scenario):
    tasks = f"""
        {HEADER},service,input_mb
        first,,0,4,,,face,
        second,,0,4,,,face,
        upload,P,0,1,0.5,64,,2
    """
    more = "services: [{name: face, image: Q, cpu: 0.5, memory: 32 MB}]\nradio: {snr: 3}\nslot: 1"
    node = "{name: n, cpu: 2, memory: 1 GB, cache: 12 MB, bandwidth: 3 MB/s, warm: [P]}"
    result = testbed.run(write_scenario(tasks, node, more), "round-robin")
    rows = result.tasks.set_index("task")
    assert set(rows.status) == {"done"}
    assert result.summary["bytes_pulled"] == 0
    assert min(rows.end[:2] - rows.start[:2]) > 3.9
    # Three tasks share the channel: 2 MB at 3 / 3 × log2(1 + 3) MB/s, where the link would take 0.67 s.
    assert rows.input_seconds["upload"] > 0.93
    assert violations(result) == []


def test_a_policy_that_goes_wrong_mid_run_leaves_a_result(write_scenario, tmp_path, engine):
    class Fickle(testbed.Policy):
        def place(self, task, cluster):
            return cluster.nodes[0] if task.name == "early" else "n"

    path = write_scenario(f"{HEADER}\nearly,S,0,1000,1,64\nlate,S,10,1,1,64")
    with pytest.raises(testbed.InputError, match="chose 'n' for task \"late\""):
        testbed.run(path, Fickle, out=tmp_path / "out")
    assert testbed.Result.load(tmp_path / "out").summary["verdict"] == "suspect"
    assert leftovers(engine) == []


def test_ctrl_c_leaves_a_result_and_nothing_else(write_scenario, tmp_path, engine, start_cli, wait_for_event):
    out = tmp_path / "out"
    path = write_scenario(f"{HEADER}\nshort,S,0,1,1,64\nlong,S,0,9000,1,64\nlast,P,0,1,1,64")
    process = start_cli("run", path, "--policy", "round-robin", "--out", out)
    wait_for_event(out, "end")
    assert leftovers(engine) != []
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "Traceback" not in errors
    with (out / "tasks.csv").open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["done", "unfinished", "unfinished"]
    assert json.loads((out / "summary.json").read_text())["reasons"][0] == "the run was interrupted"
    assert leftovers(engine) == []


def test_two_runs_never_share_an_agent(write_scenario, tmp_path, start_cli, wait_for_event):
    held = write_scenario(f"{HEADER}\nlong,S,0,9000,1,64", TWO)
    first = start_cli("run", held, "--policy", "random", "--out", tmp_path / "first")
    wait_for_event(tmp_path / "first", "start")
    second = testbed.run(write_scenario(in_order("S"), TWO), "random")
    first.terminate()
    first.communicate(timeout=60)
    agents = [
        {a["id"] for a in r.info["agents"].values()}
        for r in (second, testbed.Result.load(tmp_path / "first"))
    ]
    assert second.summary["done"] == 1
    assert [len(ids) for ids in agents] == [2, 2]
    assert not agents[0] & agents[1]
