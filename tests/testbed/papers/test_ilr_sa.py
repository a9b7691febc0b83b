import pandas as pd
import pytest

from testbed.papers import ilr_sa
from testbed.reproduction import reproduce


def test_reductions_are_those_of_the_means():
    acts = {"ILR-SA": [10, 30], "MCLL": [200, 200], "ADCS": [5, 15], "RCCO": [40, 40], "ILR-SA-1&3": [20, 20]}
    case = {ilr_sa.LINK: "5 MB/s", ilr_sa.SHARE: 0.8, "case": "the case"}
    runs = pd.DataFrame([case | {"policy": p, "act": act, "ams": 1} for p in acts for act in acts[p]])
    table = ilr_sa.reductions(runs)
    assert dict(zip(table["Against"], table["Ours (%)"], strict=True)) == {
        "ADCS": -100,
        "RCCO": 50,
        "ILR-SA-1&3": 0,
    }
    assert ilr_sa.reduction_findings(table, "Ours (%)") == [
        "ILR-SA wins 1 of 3 published comparisons, 1 by as much as published.",
        "At the case, ILR-SA lowers ACT against ADCS / RCCO / ILR-SA-1&3 by -100 / 50 / 0% "
        "(published: 22 / 25 / 22%).",
    ]


def test_a_quick_reproduction_shows_the_papers_main_trends(tmp_path):
    assert "published: 91 / 57 / 76 / 70%" in reproduce("ilr-sa", tmp_path, quick=True)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs.groupby("figure").size().to_dict() == {6: 40, 7: 24, 8: 18}
    assert (runs["done"] == runs["tasks"]).all()
    acts = runs.groupby(["figure", "policy"])["act"].mean()
    assert acts[6, "ILR-SA"] < acts[6, "ILR-SA-1&3"] < acts[6, "MCLL"]
    assert acts[7].idxmax() == "Entire"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(title in page for title in ("Figure 6", "Figure 7", "Figure 8", "Table IV", "approximations"))


@pytest.mark.engine
def test_figure_6_runs_on_containers(tmp_path, stack, monkeypatch):
    monkeypatch.setattr(ilr_sa, "REAL", {ilr_sa.COUNT: [6], "scale.size": [0.0001], "scale.time": [0.001]})
    reproduce("ilr-sa", tmp_path, quick=True, real=True)
    runs = pd.read_csv(tmp_path / "runs.csv").groupby("clock")
    measured, simulated = runs.get_group("measured"), runs.get_group("simulated")
    assert measured["policy"].tolist() == list(ilr_sa.SCHEDULERS)
    assert measured["done"].tolist() == simulated["done"].tolist() == [6] * 5
    assert "Figure 6 on containers" in (tmp_path / "report.html").read_text(encoding="utf-8")
