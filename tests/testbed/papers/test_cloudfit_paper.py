import pandas as pd
import pytest

import testbed


def test_the_quick_form_has_every_experiment(tmp_path):
    findings = testbed.reproduce("cloudfit", tmp_path / "out", quick=True)
    assert "Connected: 20.0 s and 4 runs; partitioned: 40.0 s and 8 runs." in findings
    (load,) = (tmp_path / "out/figures").glob("*load.csv")
    plain, aware, *_ = pd.read_csv(load).to_dict("records")
    # Two nodes at full speed and two at two thirds need 50 × 14 / 3.33 = 210 s at least.
    assert 210 <= plain["Makespan (s)"] < aware["Makespan (s)"]
    assert aware["Peak load"] < plain["Peak load"] < 1.5
    (storage,) = (tmp_path / "out/figures").glob("*storage.csv")
    times = pd.read_csv(storage).set_index(["Place", "Size (kB)"])["Write (ms)"]
    assert (times["LAN", 100_000], times["cloud", 1000]) == pytest.approx((8000, 250))
