import csv
import json
import math
import sys

import pytest

from testbed import InputError, Policy, load_scenario, simulate
from testbed.sweep import Comparison, compare, spreading
from testbed.sweep.plan import Run
from testbed.sweep.text import cautions, format_comparison
from tests.testbed.sweep import rig

BOTH = ["round-robin", "random"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(rig.write_study(tmp_path))
    yield tmp_path
    for name in ("scores", "parts", "parts.queue"):
        sys.modules.pop(name, None)


def sweep(policies=BOTH, scenario="plans/study.yaml", **options):
    return compare(scenario, policies, **{"seeds": 2, "jobs": 1, "report": False} | options)


def test_each_row_is_the_run_that_simulate_gives(study):
    settings = {"nodes.count": [2, 3], "workload.1.duration": [4, {"uniform": [1, 9]}]}
    comparison = sweep(seeds=[7, 3], settings=settings, eviction="none", out="out")
    assert len(comparison.runs) == 16
    assert list(comparison.runs)[:4] == ["policy", "seed", *settings]
    for row in comparison.rows:
        point = {key: json.loads(str(row[key])) for key in settings}
        alone = simulate(
            load_scenario("plans/study.yaml", row["seed"], point), row["policy"], eviction="none"
        )
        for name in alone.summary.keys() - {"format", "scenario", "plan_seconds"}:
            assert row[name] == alone.summary[name]
    assert [float(row["act"]) for row in rig.rows(study / "out")] == list(comparison.runs["act"])
    assert Comparison.load("out").rows == comparison.rows
    assert comparison.first_result("random").summary["act"] == comparison.rows[1]["act"]


def test_a_seed_gives_every_policy_one_workload_and_the_next_seed_another(study):
    seen = []

    class Noting(Policy):
        def place(self, task, cluster):
            seen.append((task.name, task.arrival, task.duration, task.image.name))
            return self.rng.choice(cluster.capable(task))

    sweep({"one": Noting, "two": Noting})
    one, two, three, four = (seen[at : at + 31] for at in range(0, 124, 31))
    assert one == two != three == four


def of_values(metric="act", **by_policy):
    outcomes = {
        Run(0, seed, policy): {"error": "broke"} if value is None else {metric: value}
        for policy, values in by_policy.items()
        for seed, value in enumerate(values)
    }
    info = {"scenario": "s", "clock": "simulated", "settings": {}}
    return Comparison(info | {"policies": list(by_policy), "seeds": [0, 1, 2]}, outcomes)


def test_intervals_are_students_and_paired():
    # From a table, t at 2 degrees of freedom is 4.3027. The means' intervals overlap; the gaps are 2, 3, 4.
    comparison = of_values(a=[10, 20, 30], b=[12, 23, 34])
    mean = comparison.means().iloc[0]
    assert (mean["mean"], mean["high"]) == pytest.approx((20, 20 + 43.027 / math.sqrt(3)), abs=1e-3)
    (gap,) = comparison.differences().to_dict("records")
    assert (gap["policy"], gap["baseline"], gap["n"], gap["significant"]) == ("b", "a", 3, True)
    assert (gap["difference"], gap["low"], gap["relative"]) == pytest.approx((3, 0.5159, 0.15), abs=1e-3)
    assert comparison.differences(baseline="b")["difference"][0] == -3
    assert "+3.00 ± 2.48" in format_comparison(comparison)
    assert not of_values(a=[10, 20, 30], b=[9, 23, 34]).differences()["significant"][0]
    assert of_values("reward", a=[1, 1, 1], b=[2, 2, 2]).differences("reward")["baseline"][0] == "b"


def test_failing_the_hard_seed_does_not_win_and_one_seed_gives_no_interval():
    (gap,) = of_values(a=[10, None, None], b=[9, 50, 90]).differences().to_dict("records")
    assert (gap["baseline"], gap["n"], gap["difference"], gap["significant"]) == ("b", 1, 1, False)
    assert math.isnan(gap["low"])


def test_a_failed_run_loses_no_other_and_is_the_only_one_tried_again(study):
    started = []

    class Flaky(Policy):
        def setup(self, cluster):
            started.append(1)
            assert len(started) != 2, "the second"

        def place(self, task, cluster):
            return cluster.capable(task)[0]

    first = sweep([Flaky, "random"], seeds=3, out="out")
    assert [(row["policy"], row["seed"]) for row in first.failures] == [("Flaky", 2)]
    assert first.runs["act"].count() == 5 and "the second" in cautions(first)[-1]
    assert sweep([Flaky, "random"], seeds=3, out="out").runs["act"].count() == 6
    assert len(started) == 4


def test_a_policy_that_leaves_tasks_undone_is_pointed_out(study):
    assert "random left tasks undone in 2 runs" in cautions(sweep(["random"], settings={"horizon": [20]}))[0]


@pytest.mark.parametrize("name", rig.FILES)
def test_a_changed_input_is_never_mixed_in(study, name):
    mine = {"policies": ["mine.py:Mine"], "weights": "weights.txt", "out": "out"}
    assert not sweep(**mine).failures
    before = (study / "out/sweep.jsonl").read_bytes()
    (study / name).write_text(rig.FILES[name] + ("slot: 1" if name.endswith("yaml") else "\n"))
    changed = "the scenario" if name.endswith("yaml") else name.rpartition("/")[2]
    with pytest.raises(InputError, match=f"{changed} has changed.*--force"):
        sweep(**mine)
    assert (study / "out/sweep.jsonl").read_bytes() == before
    assert not sweep(**mine, force=True).failures


@pytest.mark.parametrize(
    "change", [{"seeds": 3}, {"policies": ["random"]}, {"eviction": "none"}, {"settings": {"slot": [1]}}]
)
def test_another_sweep_is_refused(study, change):
    sweep(out="out")
    with pytest.raises(InputError, match="a different sweep"):
        sweep(out="out", **change)


def test_a_study_resumes_after_it_moved_and_an_unrelated_script_changed(study, monkeypatch):
    mine = {"policies": ["mine.py:Mine"], "weights": "weights.txt", "out": "out"}
    rows = sweep(**mine).rows
    (study / "plot.py").write_text("print()")
    monkeypatch.chdir(study.rename(study.with_name(study.name + "-moved")))
    assert sweep(**mine).rows == rows


def test_a_loaded_scenario_is_told_from_another(study):
    rows = sweep(scenario=load_scenario("demo", 1), out="out").rows
    assert sweep(scenario=load_scenario("demo", 1), out="out").rows == rows
    with pytest.raises(InputError, match="the scenario has changed"):
        sweep(scenario=load_scenario("demo", 1, {"workload.count": 9}), out="out")


def test_a_single_runs_result_and_a_later_format_are_left_alone(study):
    simulate("demo", "random", out="single")
    with pytest.raises(InputError, match="already holds a result"):
        sweep(out="single")
    sweep(out="out")
    (study / "out/sweep.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="later release"):
        sweep(out="out")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policies": ["random", "round-robbin"]}, 'closest: "round-robin"'),
        ({"policies": ["random", "random"]}, "given twice"),
        ({"policies": "random"}, "a list of policies"),
        ({"seeds": 0}, "from 1 up"),
        ({"seeds": [1, 1]}, "given twice"),
        ({"seeds": 10**12}, "the limit"),
        ({"settings": {"nodes.cache": ["1 GB", 5]}}, "with nodes.cache=5: .*needs a unit"),
        ({"settings": {"nodes.cach": ["1 GB"]}}, 'closest: "cache"'),
        ({"settings": {"nodes.cache": "1 GB"}}, "a list of values"),
        ({"settings": {"nodes.count": []}}, "no values"),
        ({"settings": {"seed": [1, 2]}}, "--seeds"),
        ({"weights": "weights.txt"}, "none of the policies"),
        ({"policies": ["mine.py"], "weights": "absent"}, "no such file"),
        ({"jobs": 0}, "1 or more"),
        ({"real": True, "jobs": 2}, "one at a time"),
        ({"real": True, "settings": {"workload.1.work": [1], "scale.cpu": [1, 1e-6]}}, "scale"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(study, options, words):
    with pytest.raises(InputError, match=words):
        sweep(out="out", **options)
    assert not (study / "out").exists()


def test_a_small_sweep_starts_no_ray(study, monkeypatch):
    asked = []
    monkeypatch.setattr("testbed.ray_start.start_ray", lambda **given: asked.append(given))
    monkeypatch.setattr(spreading, "WORTH_RAY_SECONDS", 600)  # small even on a starved machine
    assert len(sweep(jobs=8).rows) == 4 and not asked


def test_a_label_that_looks_like_a_formula_stays_text(study):
    sweep({"=1+1": "random", "../..": "random"}, out="out")
    with open("out/runs.csv") as file:
        assert [row[0] for row in csv.reader(file)][1:3] == ["'=1+1", "../.."]
    assert sorted(path.name for path in (study / "out").glob("point*")) == [
        "point-1-seed-1-1-1-1",
        "point-1-seed-1-2-",
    ]
