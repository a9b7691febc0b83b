import pandas as pd
import pytest

from testbed import load_scenario, simulate
from testbed.papers import gru_sac, ojts
from testbed.training import learner


@pytest.fixture(autouse=True)
def one_run_an_episode(monkeypatch):
    monkeypatch.setattr(learner, "LEAST_CHOICES", 1)


def test_gru_sacs_report_rests_on_runs_with_the_weights_that_it_trained(tmp_path):
    budget = gru_sac.Budget(10, 2, 2, {gru_sac.ALPHA: (4,)}, (gru_sac.TUNED,))
    text = gru_sac.GruSacPaper(tmp_path, quick=True, real=False).report(budget, jobs=1)
    runs = pd.read_csv(tmp_path / "runs.csv").set_index(["case", "policy", "seed"])
    assert len(runs) == 2 * (10 + 5)
    scenario = load_scenario("gru-sac", 2, {"workload.slots": 10, "time_weight": 4})
    alone = simulate(scenario, "gru-sac", weights=tmp_path / "weights" / "gru-sac-tuned-alpha-4.npz")
    assert runs["reward"]["alpha 4", "gru-sac tuned", 2] == pytest.approx(alone.summary["reward"])
    assert "published: nearly −75%" in text and "2 episodes of 10 slots" in text
    assert "Convergence" in (tmp_path / "report.html").read_text()


def test_ojtss_report_compares_with_tetris_at_the_published_rate(tmp_path):
    text = ojts.OjtsPaper(tmp_path, quick=True, real=False).report(ojts.Budget(5, 5, 2, (20, 40), 2), jobs=1)
    reward = pd.read_csv(tmp_path / "runs.csv").groupby(["workload.0.rate", "policy"])["reward"].mean()[40]
    gain = reward["ojts"] / reward["tetris"] - 1
    assert f"Reward against tetris, at 40 requests/s: {gain:+.1%} (published: +51.2%)" in text
    assert "Convergence" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("rewards", "episode"),
    [([-9, -5, -1.5, -1, -1.2], 3), ([-9, -1, -5, -1], None), ([-1, -9, -1.1, -1.1], None)],
)
def test_a_curve_converges_where_it_stays_near_its_best(rewards, episode):
    assert gru_sac.converged_at(pd.Series(rewards)) == episode
