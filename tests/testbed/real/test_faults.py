"""Faults on containers: what they do, never how fast."""

import os
import signal
import time

import psutil
import pytest

import testbed
from testbed.chaos.real import FAULTS, trials
from testbed.invariants import violations
from tests.testbed.real.test_runs import HEADER, leftovers

NODES = "{name: n, count: %d, cpu: 1, memory: 1 GB, cache: 12 MB, bandwidth: 1 MB/s, warm: [S]}"


def run(path, policy, **options):
    result = testbed.run(path, policy, **options)
    assert violations(result) == []
    assert [reason for reason in result.info["faults"] if "held up" not in reason] == []
    return result, result.tasks.set_index("task")


def controller_of(process):
    (actor,) = [
        p for p in psutil.Process(process.pid).children(True) if "ray::Controller" in " ".join(p.cmdline())
    ]
    return actor


def test_nodes_crash_restart_join_and_lapse(stack, write_scenario, engine, tmp_path):
    tasks = f"""
        {HEADER},node
        crashes,S,0,20,1,64,n-1
        lapses,S,0,20,1,64,n-2
        heals,S,0,12,1,64,n-3
        joins,S,0,1,1,64,n-4
    """
    more = """
lost_after: 8
faults:
  - {at: 10, kind: crash, node: n-1, duration: 5}
  - {at: 8, kind: partition, node: n-2, duration: 15}
  - {at: 9, kind: partition, node: n-3, duration: 7}
  - {at: 15, kind: join, node: n-4}
scale: {size: 0.1, time: 0.1}"""
    result, rows = run(write_scenario(tasks, NODES % 4, more), "round-robin", out=tmp_path / "out")
    assert set(rows.status) == {"done"}
    assert rows.attempts.to_dict() == {"crashes": 2, "lapses": 2, "heals": 1, "joins": 1}
    assert all(rows.start[["crashes", "lapses", "joins"]] > [14.9, 22.9, 14.9])
    assert testbed.Result.load(tmp_path / "out").scenario.faults == result.scenario.faults
    assert leftovers(engine) == []


def test_links_change_the_registry_goes_and_a_load_burns(stack, write_scenario):
    tasks = f"""
        {HEADER},node,work
        slowed,P,0,0,1,64,n-1,
        stalled,Q,14,0,1,64,n-2,
        burns,S,0,,1,64,n-3,5
    """
    more = """
faults:
  - {at: 1, kind: bandwidth, node: n-1, bandwidth: 0.5 MB/s}
  - {at: 13, kind: registry-down, duration: 5}
  - {at: 0, kind: load, node: n-3, cpu: 2}
scale: {size: 0.1, time: 0.25, cpu: 0.1}"""
    _, rows = run(write_scenario(tasks, NODES % 3, more), "round-robin")
    assert set(rows.status) == {"done"}
    # Unhindered, these would be 6, 15 and 5; simulated, they are 11, 19 and 15.
    assert rows.pull_seconds["slowed"] > 7
    assert rows.start["stalled"] > 18
    assert rows.end["burns"] > 7


def test_a_command_that_never_ends_is_killed(stack, write_scenario):
    path = write_scenario(f"{HEADER},command\nhangs,S,0,1,1,64,sleep 9999", more="command_limit: 10")
    _, rows = run(path, "round-robin")
    assert rows.status["hangs"] == "failed"
    assert "command_limit" in rows.reason["hangs"]


def test_a_partitioned_cloudfit_node_repeats_all_the_work(stack, write_scenario):
    tasks = "\n".join([HEADER, *(f"t{n},S,0,10,1,64" for n in range(4))])
    more = "faults: [{at: 0, kind: partition, node: n-2, duration: 100}]\nscale: {size: 0.1, time: 0.05}"
    result, rows = run(write_scenario(tasks, NODES % 2, more), "cloudfit,speculation=false")
    assert (result.summary["runs"], result.summary["duplicate_runs"]) == (8, 4)
    assert set(rows.node) == {"n-1"}
    assert result.summary["makespan"] > 39.9


def test_cloudfit_takes_over_from_a_crash_catches_up_and_gives_up_what_cannot_run(stack, write_scenario):
    tasks = [f"t{n},S,0,10,1,64," for n in range(5)] + ["pinned,S,0,1,1,64,n-3", "giant,S,0,1,64,64,"]
    more = "faults: [{at: 15, kind: crash, node: n-2}, {at: 18, kind: join, node: n-3}]"
    more += "\nscale: {size: 0.1, time: 0.1}"
    path = write_scenario("\n".join([f"{HEADER},node", *tasks]), NODES % 3, more)
    result, rows = run(path, "cloudfit,speculation=false")
    assert list(rows.status) == ["done"] * 6 + ["rejected"]
    ended = result.events.query("kind == 'end' and node == 'n-1' and time < 14").task
    assert set(ended).isdisjoint(result.events.query("node == 'n-3'").task)


def test_objects_cross_shaped_links_and_outlive_their_primary(stack, write_scenario):
    tasks = f"""
        {HEADER},node,reads,writes,after
        make,S,0,1,1,64,n-1,given,made,
        late,S,50,1,1,64,n-4,made,,make
    """
    more = """
communities: {far: [n-3]}
replicas: 2
lost_after: 100
objects: {given: {size: 1 MB}, made: {size: 4 MB, community: far}}
faults: [{at: 45, kind: crash, node: n-3}, {at: 46, kind: join, node: n-4}]
scale: {size: 0.1, time: 0.1}"""
    result, rows = run(write_scenario(tasks, NODES % 4, more), "cloudfit-locality")
    assert set(rows.status) == {"done"}
    primary, replica = result.outcomes.moves["write"]
    last_read = result.outcomes.moves["read"][-1]
    assert (primary["peer"], last_read["peer"]) == ("n-3", replica["peer"])
    assert min(primary["seconds"], last_read["seconds"]) > 3.8  # 4 MB at 1 MB/s


def test_a_cloudfit_job_finishes_while_the_controller_is_paused(
    stack, write_scenario, tmp_path, start_cli, wait_for_event, engine
):
    chain = [f"t{n},S,0,10,1,64,n-{n % 2 + 1},{f't{n - 1}' if n else ''}" for n in range(6)]
    path, out = write_scenario("\n".join([f"{HEADER},node,after", *chain]), NODES % 2), tmp_path / "out"
    process = start_cli("run", path, "--policy", "cloudfit", "--out", out)
    wait_for_event(out, "start")
    actor = controller_of(process)
    actor.suspend()
    try:
        time.sleep(5)  # the chain takes three
        quiet_since = time.monotonic()
        while time.monotonic() - quiet_since < 1.5:
            if any("overlay" in found or "/proc/" in found for found in leftovers(engine)):
                quiet_since = time.monotonic()
        recorded = testbed.Result.load(out).summary["done"]
    finally:
        actor.resume()
    assert process.wait(120) == 0
    result = testbed.Result.load(out)
    assert recorded < result.summary["done"] == 6
    assert violations(result) == []
    # The controller heard of the last end only when it woke, and by then that was history.
    assert result.outcomes.last_time - result.summary["makespan"] > 1 / 0.05


def test_a_killed_controller_leaves_a_report_and_a_clean_pool(
    stack, write_scenario, tmp_path, start_cli, wait_for_event, engine
):
    out, path = tmp_path / "out", write_scenario(f"{HEADER}\nshort,S,0,1,1,64\nlong,P,0,9000,1,64")
    process = start_cli("run", path, "--policy", "round-robin", "--out", out)
    wait_for_event(out, "end")
    os.kill(controller_of(process).pid, signal.SIGKILL)
    assert "The controller died" in process.communicate(timeout=60)[1]
    assert start_cli("report", out).wait(120) == 0
    summary = testbed.Result.load(out).summary
    assert (summary["done"], summary["unfinished"], summary["verdict"]) == (1, 1, "suspect")
    deadline = time.monotonic() + 90
    while leftovers(engine):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    result, _ = run(write_scenario(f"{HEADER}\nnext,P,0,1,1,64"), "round-robin")
    assert (result.summary["done"], result.summary["bytes_pulled"]) == (1, 6 * 10**6)


@pytest.mark.engine
def test_runs_survive_each_fault_that_they_did_not_ask_for(new_project):
    found = {trial.fault: trial.problems for trial in trials(range(1, len(FAULTS) + 1), new_project())}
    assert found == {fault: [] for fault in FAULTS}
