"""Validation's arithmetic. A simulation with known costs stands where the measured run would."""

import json
from dataclasses import replace

import pytest

import testbed
from controller.strategy import choose_strategy
from node_agent.player import Costs
from testbed.calibration import Calibration
from testbed.phases import timings
from testbed.simulation import play
from testbed.validation.errors import Case, Validation
from testbed.validation.findings import findings
from testbed.validation.predictions import read_predictions, replay_of
from testbed.validation.replay import decisions, queues, replaying

ROUND_ROBIN = choose_strategy("round-robin")
# One task at a time at 1 MB/s: a pulls 4 MB, b pulls 2 more, and c finds its image cached.
EXACT = "task,node,start,end\na,n,4,6\nb,n,8,10\nc,n,10,12\n"


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "layers.csv").write_text("image,position,digest,size_mb\nP,0,x,4\nQ,0,x,4\nQ,1,y,2\n")
    (tmp_path / "tasks.csv").write_text(
        "task,image,arrival,duration,cpu,memory\na,P,0,2,1,1 MB\nb,Q,0,2,1,1 MB\nc,P,0,2,1,1 MB\n"
    )
    return testbed.load_scenario(
        {
            "nodes": [{"name": "n", "cpu": 1, "memory": "1 GB", "cache": "9 MB", "bandwidth": "1 MB/s"}],
            "images": {"file": str(tmp_path / "layers.csv")},
            "workload": {"file": str(tmp_path / "tasks.csv")},
        }
    )


@pytest.fixture
def predict(tmp_path, scenario):
    def read(text):
        (tmp_path / "predictions.csv").write_text(text)
        return read_predictions(tmp_path / "predictions.csv", scenario)

    return read


def test_costs_grow_with_the_scale(scenario):
    real = Costs(dispatch=0.01, pull=0.02, start=0.03, overrun=0.04, stop=0.05, unpack_rate=1e9)
    scaled = replace(scenario, scale=replace(scenario.scale, time=0.1))
    result = testbed.simulate(scaled, "round-robin", calibration=Calibration("here", {"local": real}))
    # 0.1 to dispatch; then per task 0.2 if it pulls, 0.3 to start, 0.4 over, and 0.5 before the next.
    assert list(result.tasks.end) == pytest.approx([7.0, 12.4, 15.6])
    assert result.summary["model"] == "calibrated"


def test_errors_by_metric_phase_and_task(scenario):
    slow = play(scenario, ROUND_ROBIN, [Costs(pull=1, start=0.5)])
    ideal = play(scenario, ROUND_ROBIN)
    validation = Validation({"p": Case([slow, ideal], {"ideal": ideal, "calibrated": ideal})})
    # Ends 6, 10, 12 against 7.5, 13, 15.5.
    assert validation.error("p", "ideal", "act") == pytest.approx(28 / 36 - 1)
    assert validation.error("p", "ideal", "makespan") == pytest.approx(12 / 15.5 - 1)
    assert validation.cases["p"].noise("makespan") == pytest.approx(3.5 / 13.75)
    phases = validation.phases.query("model == 'ideal'").set_index("phase").error_seconds
    assert phases.to_dict() == pytest.approx({"wait": -1.5, "pull": -2 / 3, "start": -0.5, "run": 0})
    assert list(validation.misses().task) == ["c", "b", "a"]
    assert validation.misses().cause.iloc[-1] == "its pull was 1 s longer"


def test_a_ranking_that_does_not_hold(scenario):
    quick, slow = play(scenario, ROUND_ROBIN), play(scenario, ROUND_ROBIN, [Costs(start=1)])

    def case(measured, predicted):
        return Case([measured], {"ideal": predicted, "calibrated": predicted})

    assert Validation({"a": case(quick, quick), "b": case(slow, slow)}).swaps() == []
    swapped = Validation({"a": case(quick, slow), "b": case(slow, quick)})
    assert "does not hold: a really beat b" in findings(swapped)[-1]


def test_a_wrong_bandwidth_shows_as_pull_error(scenario, predict):
    twice_as_fast = predict("task,node,start,end\na,n,2,4\nb,n,5,7\nc,n,7,9\n")
    truth = play(scenario, replay_of(twice_as_fast, scenario, ROUND_ROBIN, "p.csv"))
    validation = Validation({"p": Case([truth], {"ideal": truth}, twice_as_fast)})
    errors = validation.phases.query("model == 'yours'").set_index("phase").error
    assert (errors["pull"], errors["run"]) == (pytest.approx(-0.5), 0)
    assert "the pull was furthest off" in findings(validation)[2]


def test_predictions_set_the_order(scenario, predict):
    backwards = predict("task,node,start,end\na,n,10,12\nb,n,6,8\nc,n,8,10\n")
    played = play(scenario, replay_of(backwards, scenario, ROUND_ROBIN, "p.csv"))
    assert queues(played) == {"n": ["b", "c", "a"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXACT.replace("b,n", "bb,n"), 'line 3: task "bb" is not in the scenario'),
        (EXACT.replace("b,n", "b,m"), 'line 3: node "m" is not in the scenario'),
        (EXACT.replace("b,n,8,10\n", ""), 'no row for 1 of the scenario\'s tasks: "b"'),
        (EXACT.replace("b,n", "a,n"), 'line 3: task "a" is already on line 2'),
        (EXACT.replace("8,10", "8,7"), "line 3: .* ends before it starts"),
        (EXACT.replace("8,10", "8,"), "line 3: end is empty"),
    ],
)
def test_bad_predictions(predict, text, message):
    with pytest.raises(testbed.InputError, match=message):
        predict(text)


@pytest.mark.parametrize("policy", ["kubernetes", "sjf-qmw", "ilr-sa", "random"])
def test_replaying_a_runs_decisions_gives_the_same_run(policy):
    online = {"workload.generator": "poisson", "workload.load": 0.5, "scale.time": 100}
    scenario, strategy = testbed.load_scenario("demo", settings=online), choose_strategy(policy)
    original = play(scenario, strategy)
    assert timings(play(scenario, replaying(decisions(original), strategy))) == timings(original)


def test_our_own_tasks_csv_replays_exactly(tmp_path):
    scenario = testbed.load_scenario("demo", settings={"workload.generator": "poisson", "workload.load": 0.3})
    original = testbed.simulate(scenario, "round-robin", out=tmp_path / "out")
    predictions = read_predictions(tmp_path / "out" / "tasks.csv", scenario)
    assert timings(play(scenario, replay_of(predictions, scenario, ROUND_ROBIN, ""))) == timings(original)


def test_calibration_file(tmp_path, scenario):
    path, calibration = tmp_path / "c.json", Calibration("here", {"pi-1": Costs(start=0.1, unpack_rate=1e7)})
    calibration.save(path)
    assert Calibration.load(path) == calibration
    with pytest.raises(testbed.InputError, match='node "n" is played by "pi-2"'):
        calibration.costs(scenario, {"n": "pi-2"})
    stored = json.loads(path.read_text())
    for change, message in (
        ({"format": 2}, "later release"),
        ({"kinds": {"x": {"start": -1}}}, "kinds.x.start"),
    ):
        path.write_text(json.dumps(stored | change))
        with pytest.raises(testbed.InputError, match=message):
            Calibration.load(path)
