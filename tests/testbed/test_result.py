"""Scenarios and results on disk: what is stored comes back, and nothing is lost by accident."""

import csv
import json
from dataclasses import asdict, replace

import pytest

from node_agent import rules
from testbed import InputError, Result, load_scenario, simulate
from testbed.scenario_file import bundled, save_scenario
from workloads import plugins

FILES = {
    "s.yaml": """
nodes:
  - {name: 007, cpu: 1, memory: 1 GB, cache: 100 MB, bandwidth: 10 MB/s, resources: {gpu: 1}}
  - {name: "no", cpu: 1, memory: 1 GB, cache: 100 MB, bandwidth: 80 Mbit/s, warm: [NA], x: 1, y: 2}
images: {file: layers.csv}
workload: {file: tasks.csv}
""",
    "layers.csv": "image,position,digest,size_mb\nNA,0,base,40\nNA,1,1e3,20\n=b,0,base,40\n=b,1,-b,50\n",
    "tasks.csv": """task,image,arrival,duration,cpu,memory,after,gpu,command
=1+1,NA,0,4,1,1 MB,,1,
é,=b,1,2,1,1 MB,,,"echo 'a, b'"
3,=b,0,1,1,1 MB,=1+1,,
huge,NA,0,1,9,1 MB,,,
orphan,NA,0,1,1,1 MB,huge,,
""",
}


@pytest.fixture
def file(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / "s.yaml"


def contents(scenario):
    parts = [[asdict(each) for each in part] for part in (scenario.nodes, scenario.tasks[:300])]
    return asdict(replace(scenario, nodes=(), tasks=(), notes=())), parts, len(scenario.tasks)


def test_a_result_has_a_row_per_task_and_the_figures_worked_out_by_hand(file, tmp_path):
    simulate(file, "round-robin", out=tmp_path / "out")
    with (tmp_path / "out/tasks.csv").open(encoding="utf-8") as table:
        rows = [",".join(row[:9]) for row in csv.reader(table)]
    assert rows == [
        "task,image,node,status,arrival,start,end,pull_seconds,bytes_pulled",
        "'=1+1,NA,007,done,0.0,6.0,10.0,6.0,60000000",
        "é,'=b,no,done,1.0,6.0,8.0,5.0,50000000",
        "3,'=b,007,done,0.0,15.0,16.0,5.0,50000000",
        "huge,NA,,rejected,0.0,,,0.0,0",
        "orphan,NA,,unfinished,0.0,,,0.0,0",
    ]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    wanted = {"act": 11, "ams": 12, "makespan": 16, "bytes_pulled": 160e6, "reuse": 1 / 3, "done": 3}
    assert {key: summary[key] for key in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize("name", [*bundled(), "by hand"])
def test_a_stored_scenario_is_the_same_under_any_seed(name, file, tmp_path):
    scenario = load_scenario(name if name in bundled() else file, 5)
    save_scenario(scenario, tmp_path / "stored")
    again = load_scenario(tmp_path / "stored/scenario.yaml", 6)
    assert contents(replace(again, seed=5)) == contents(scenario)


@pytest.mark.parametrize("eviction", plugins.names(rules.PACKAGE))
def test_a_result_reloads_and_its_stored_scenario_redoes_the_run(eviction, tmp_path):
    result = simulate("demo", "random", eviction=eviction, seed=3, out=tmp_path / "a")
    loaded = Result.load(tmp_path / "a")
    assert (loaded.log, loaded.summary) == (result.log, result.summary)
    simulate(tmp_path / "a/scenario/scenario.yaml", "random", eviction=eviction, out=tmp_path / "b")
    assert (tmp_path / "a/tasks.csv").read_bytes() == (tmp_path / "b/tasks.csv").read_bytes()


def test_only_force_replaces_a_result_and_the_users_files_stay(file, tmp_path):
    out = tmp_path / "out"
    simulate(file, "round-robin", out=out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        simulate("demo", "random", out=out)
    with pytest.raises(InputError, match="no policy"):
        simulate("demo", "randon", out=out, force=True)
    assert Result.load(out).summary["scenario"] == "s"
    simulate("demo", "random", out=out, force=True)
    assert (Result.load(out).summary["scenario"], (out / "notes.txt").read_text()) == ("demo", "mine")


def test_even_force_leaves_a_folder_that_is_no_result(file, tmp_path):
    with pytest.raises(InputError, match="not a result"):
        simulate(file, "random", out=tmp_path, force=True)
    assert (tmp_path / "tasks.csv").read_text(encoding="utf-8") == FILES["tasks.csv"]


def test_a_result_that_was_cut_short_still_has_a_row_per_task(tmp_path):
    simulate("demo", "random", out=tmp_path)
    events = tmp_path / "events.jsonl.gz"
    events.write_bytes(events.read_bytes()[:-2000])
    loaded = Result.load(tmp_path)
    assert (len(loaded.tasks), loaded.summary["stopped"]) == (80, "the run was cut short")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("run.json", '{"format": 99}', "later release"),
        ("run.json", "[", "not a run's description"),
        ("events.jsonl.gz", "not gzip at all", "cannot read event 1"),
    ],
)
def test_a_damaged_or_newer_result_is_named(tmp_path, name, text, words):
    simulate("demo", "random", out=tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        Result.load(tmp_path)
