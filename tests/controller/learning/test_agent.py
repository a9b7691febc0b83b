"""The shipped weights, and what happens when weights do not fit."""

import io
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from controller.learning.weights import SHIPPED, Weights, pack
from testbed import AgentPolicy, InputError, load_scenario, simulate
from testbed.invariants import violations

SMALL = {
    "demo": {},
    "gru-sac": {"workload.slots": 30},
    "ojts": {"workload.0.span": 10, "workload.1.count": 1},
}
DEMO = SHIPPED / "demo.gru-sac.npz"


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.npz")))
def test_shipped_weights_finish_their_scenario_the_same_way_twice(name):
    scenario, policy = name.split(".")
    one, other = (simulate(load_scenario(scenario, 1, SMALL[scenario]), policy) for _ in range(2))
    assert one.summary["done"] == one.summary["tasks"] and violations(one) == []
    assert one.log == other.log


def test_on_fresh_seeds_the_shipped_weights_beat_the_heuristics():
    scenario = load_scenario("gru-sac", 11)
    names = "random", "greedy", "largest-share", "gru-sac", "shared-ppo"
    random, greedy, largest_share, gru_sac, shared = (simulate(scenario, p).summary["reward"] for p in names)
    assert gru_sac > max(random, greedy) and shared > max(largest_share, gru_sac)


def test_gru_sac_has_learned_the_demo():
    learned, random = (
        fmean(simulate("demo", policy, seed=seed).summary["act"] for seed in range(1, 6))
        for policy in ("gru-sac", "random")
    )
    assert learned < 0.7 * random


def test_shared_weights_serve_other_nodes_and_other_images():
    others = {"nodes.count": 24, "nodes.seed": 7, "images.count": 20, "images.seed": 7, "workload.slots": 150}
    scenario = load_scenario("gru-sac", 1, others | {"name": "mine"})
    learned, heuristic = (
        simulate(scenario, p).summary for p in ("shared-ppo,weights=gru-sac", "largest-share")
    )
    assert learned["reward"] > heuristic["reward"]


def test_deciding_needs_no_training_library():
    code = "import sys; sys.modules['jax'] = sys.modules['optax'] = None; import testbed; "
    subprocess.run([sys.executable, "-c", code + "testbed.simulate('demo', 'gru-sac')"], check=True)


@pytest.mark.parametrize(
    ("settings", "policy", "weights", "words"),
    [
        ({"name": "shelf"}, "gru-sac", None, 'no weights ship for scenario "shelf"'),
        ({"name": "shelf"}, "shared-ppo", None, "no weights ship"),
        ({"nodes.count": 5}, "gru-sac", None, "for 4 nodes, not 5"),
        ({}, "sac", DEMO, "for policy gru-sac"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_command_to_train(settings, policy, weights, words):
    with pytest.raises(InputError, match=f"{words}.*`testbed train SCENARIO --policy {policy} --out FILE`"):
        simulate(load_scenario("demo", 1, settings), policy, weights=weights)


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def changed(**parameters):
    weights = Weights.load(DEMO)
    return replace(weights, parameters=weights.parameters | parameters).to_bytes()


LATER = np.frombuffer(json.dumps({"format": 2, "kind": "weights"}).encode(), np.uint8)
BAD_FILES = {
    "empty": (lambda: b"", "holds no weights"),
    "pickle": (lambda: pickle.dumps({}), "holds no weights"),
    "pickled array": (lambda: npz(header=np.array([{}], object)), "holds no weights"),
    "cut short": (lambda: DEMO.read_bytes()[:5000], "holds no weights"),
    "checkpoint": (lambda: pack("checkpoint", {}, {}), "but a checkpoint file"),
    "later format": (lambda: npz(header=LATER), "upgrade"),
    "NaN": (lambda: changed(dense0=np.array(np.nan)), "damaged"),
    "other shape": (lambda: changed(dense0=np.zeros(3)), "do not fit"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused(case, tmp_path):
    content, words = BAD_FILES[case]
    (tmp_path / "w").write_bytes(content())
    with pytest.raises(InputError, match=words):
        simulate("demo", "gru-sac", weights=tmp_path / "w")


def test_a_missing_file_never_falls_back_to_the_shipped_weights(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        simulate("demo", "gru-sac", weights=tmp_path / "demo")


def test_an_agent_may_not_choose_outside_its_mask():
    class Stray(AgentPolicy):
        def act(self, observation, mask):
            return -1

    with pytest.raises(InputError, match="the mask forbids"):
        simulate("demo", Stray)
