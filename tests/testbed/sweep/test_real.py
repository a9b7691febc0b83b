from testbed import Result
from testbed.invariants import violations
from testbed.sweep import compare

SCENARIO = {
    "nodes": [{"name": "n", "count": 2, "cpu": 1, "memory": "1 GB", "cache": "2 GB", "bandwidth": "50 MB/s"}],
    "images": {"generator": "dockerhub", "count": 2, "seed": 1},
    "workload": {"generator": "batch", "count": 4, "duration": 2},
    "scale": {"size": 0.005, "time": 0.1},
}


def test_real_runs_are_each_kept_and_not_done_twice(stack, tmp_path):
    def sweep():
        return compare(SCENARIO, ["round-robin", "random"], seeds=1, real=True, out=tmp_path)

    rows = sweep().rows
    assert [(row.get("error"), row["clock"], row["done"]) for row in rows] == [(None, "measured", 4)] * 2
    for row in rows:
        kept = Result.load(tmp_path / row["folder"])
        assert (kept.summary["act"], kept.summary["verdict"]) == (row["act"], row["verdict"])
        assert violations(kept) == []
    assert (tmp_path / "report.html").exists()
    assert sweep().rows == rows
