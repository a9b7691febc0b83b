import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from controller.learning.weights import Weights
from testbed import InputError, PlatformError, load_scenario, simulate, train
from testbed.training import job, learner, running, session

TINY = {"episodes": 2, "evaluate": 0, "tuning": {"batch": 32}}


@pytest.fixture(autouse=True)
def short_episodes(monkeypatch):
    monkeypatch.setattr(learner, "LEAST_CHOICES", 100)


def same(one, other):
    one, other = Weights.load(one).parameters, Weights.load(other).parameters
    return all(np.array_equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("policy", ["gru-ppo", "ppo", "dqn", "ojts"])
def test_trained_weights_run_the_scenario(policy, tmp_path):
    settings = {"nodes.count": 3}
    train("demo", policy, tmp_path / "w", settings=settings, **TINY)
    assert simulate(load_scenario("demo", 1, settings), policy, weights=tmp_path / "w").summary["done"] == 80


def test_an_interrupted_training_resumes_to_the_very_same_weights(tmp_path, monkeypatch):
    def interrupt(message):
        if message.startswith("episode 2"):
            raise KeyboardInterrupt

    monkeypatch.setattr(running, "CHECKPOINT_SECONDS", 0)
    four, said = TINY | {"episodes": 4}, []
    whole = train("demo", "gru-sac", tmp_path / "whole", **four)
    with pytest.raises(KeyboardInterrupt):
        train("demo", "gru-sac", tmp_path / "cut", progress=interrupt, **four)
    with pytest.raises(InputError, match="--resume"):
        train("demo", "gru-sac", tmp_path / "cut", **four)
    for change, words in [
        ({"settings": {"workload.count": 9}}, "scenario's content"),
        ({"tuning": {}}, "tuning"),
    ]:
        with pytest.raises(InputError, match=f"differs from this training in its {words}"):
            train("demo", "gru-sac", tmp_path / "cut", resume=True, **four | change)
    resumed = train("demo", "gru-sac", tmp_path / "cut", resume=True, progress=said.append, **four)
    assert [line.split(":")[0] for line in said] == ["episode 3 of 4", "episode 4 of 4"]
    assert same(whole.weights, resumed.weights) and list(whole.curves["reward"]) == list(
        resumed.curves["reward"]
    )
    assert not same(whole.weights, train("demo", "gru-sac", tmp_path / "cut", force=True, **TINY).weights)


def test_no_seed_serves_twice_in_training_choosing_or_evaluating(tmp_path, monkeypatch):
    played, rehearse = [], learner.rehearse
    monkeypatch.setattr(learner, "rehearse", lambda s, *more: played.append(s.seed) or rehearse(s, *more))
    trained = train("demo", "ppo", tmp_path / "w", seeds=2, jobs=1, **TINY | {"evaluate": 2})
    seeds = [*played, *job.VALIDATION_SEEDS, *trained.evaluation.info["seeds"]]
    assert len(played) == 12 and len(set(seeds)) == len(seeds) and trained.notes == ()
    acts = {
        number: sum(
            simulate("demo", "ppo", seed=seed, weights=trained.folder / f"weights-{number}.npz").summary[
                "act"
            ]
            for seed in job.VALIDATION_SEEDS
        )
        for number in (1, 2)
    }
    assert Weights.load(trained.weights).about["seed"] == min(acts, key=acts.get)


def test_a_workload_that_never_changes_is_pointed_out(tmp_path):
    assert "same under every seed" in train(load_scenario("demo"), "ppo", tmp_path / "w", **TINY).notes[0]


@pytest.mark.parametrize(
    ("policy", "change", "words"),
    [
        ("greedy", {}, "nothing to train"),
        ("sac", {"episodes": 0}, "--episodes is 0"),
        ("sac", {"tuning": {"temprature": 1}}, "temperature"),
        ("sac", {"tuning": {"discount": 2}}, "discount"),
        ("sac", {"settings": {"nodes.cpu": -1}}, "cpu"),
        ("sac", {"force": False}, "exists"),
        ("sac", {"force": False, "resume": True}, "no checkpoint"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(policy, change, words, tmp_path):
    (tmp_path / "w").write_text("mine")
    with pytest.raises(InputError, match=words):
        train("demo", policy, tmp_path / "w", **TINY | {"force": True} | change)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_without_jax_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "find_spec", lambda name: None)
    with pytest.raises(PlatformError, match=r"edge-testbed\[train\]"):
        train("demo", "sac", tmp_path / "w")


def test_the_command_trains_two_seeds_over_ray_and_they_learn(tmp_path):
    command = shlex.split("train demo --policy shared-ppo --episodes 4 --seeds 2 --evaluate 3 --out w.npz")
    done = subprocess.run(
        [sys.executable, "-m", "testbed.cli", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "seed 2, episode 4 of 4" in done.stderr and "largest-share" in done.stdout
    folder = tmp_path / "w.npz.training"
    assert list(pd.read_csv(folder / "curves.csv")["seed"]) == [1] * 4 + [2] * 4
    acts = pd.read_csv(folder / "runs.csv").groupby("policy")["act"].mean()
    assert acts["shared-ppo"] < 0.8 * acts["random"]
    assert "Learning curves" in (folder / "report.html").read_text()
