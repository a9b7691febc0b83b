import pandas as pd

from testbed import load_scenario, simulate
from testbed.papers.sjf_qmw import SjfQmwPaper


def test_the_report_rests_on_runs_of_the_papers_settings(tmp_path):
    text = SjfQmwPaper(tmp_path, quick=True, real=False).report(200, grid_seeds=1, published_seeds=2, jobs=1)
    runs = pd.read_csv(tmp_path / "runs.csv").set_index(["rate", "shape", "all_types", "seed", "policy"])
    assert len(runs) == 3 * (27 + 2) and runs.index.is_unique
    short = {"workload.span": 200, "horizon": 200}
    scenario_3 = {
        **{f"workload.types.{i}.duration.shape": 0.5 for i in (1, 2)},
        **{"workload.types.1.rate": 0.05, "workload.types.2.rate": 0.15},
    }
    for all_types, settings in (True, short), (False, short | scenario_3):
        alone = simulate(load_scenario("sjf-qmw", 2, settings), "sjf-qmw").summary["mean_completion"]
        assert abs(runs["mean_completion"][0.08, 0.7, all_types, 2, "sjf-qmw"] - alone) < 1e-9
    assert "published: about 8,000" in text and "These runs last 200 slots" in text
    assert "Scenario 6" in (tmp_path / "report.html").read_text()
