import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import testbed
from testbed.report.rebuilding import rebuild

TASKS = "task,image,arrival,duration,cpu,memory_mb\n" + "\n".join(f"{i},{i},0,2,1,64" for i in "PRQS")


@pytest.fixture(scope="module")
def calibration(stack):
    return testbed.calibrate(nodes=2)


def test_calibration_finds_real_costs(calibration, stack):
    costs = calibration.kinds["local"]
    assert calibration.stack == stack.identity
    assert 0 < costs.start < 1
    assert 0.8 < costs.link_factor < 1.5
    assert 200 < costs.header < 2000


def test_both_clocks_are_stored_and_reported(write_scenario, calibration, tmp_path):
    out = tmp_path / "out"
    validation = testbed.validate(write_scenario(TASKS), "ilr-sa", calibration=calibration, out=out)
    assert testbed.Result.load(out / "simulated").summary["model"] == "calibrated"
    assert testbed.Result.load(out / "measured").summary["bytes_pulled"] == 11 * 10**6
    # The ideal model leaves out costs that are always there.
    assert validation.error("ilr-sa", "ideal", "act") < 0
    assert validation.cases["ilr-sa"].noise("act") > 0
    assert json.loads((out / "validation.json").read_text())["policies"]["ilr-sa"]["repeats"] == 2
    page = (out / "report.html").read_text()
    assert "noise floor" in page
    assert "noise floor" in rebuild(out).read_text()
    assert testbed.Validation.load(out).metrics.equals(validation.metrics)


def test_a_wrong_bandwidth_in_predictions(write_scenario, calibration, tmp_path):
    # The worked example, by a simulator that takes the link to be twice as fast.
    (tmp_path / "p.csv").write_text("task,node,start,end\nP,n,3,5\nR,n,5.5,7.5\nQ,n,9.5,11.5\nS,n,11.5,13.5")
    options = {"predictions": tmp_path / "p.csv", "calibration": calibration, "repeats": 1}
    validation = testbed.validate(write_scenario(TASKS), **options)
    errors = validation.phases.query("model == 'yours'").set_index("phase").error
    assert -0.8 < errors["pull"] < -0.48


def test_a_calibration_of_another_stack(write_scenario, calibration):
    with pytest.raises(testbed.InputError, match=r'another stack \("a Pi"\)'):
        testbed.validate(write_scenario(TASKS), "random", calibration=replace(calibration, stack="a Pi"))


def test_a_starved_host_is_suspect(write_scenario, stack):
    path = write_scenario(TASKS, more="scale: {size: 0.1, time: 0.15}")
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 60: pass"]
    burners = [subprocess.Popen(spin) for _ in range(os.cpu_count() + 1)]
    try:
        summary = testbed.run(path, "round-robin").summary
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()
    assert summary["verdict"] == "suspect"
    assert any("CPU" in reason for reason in summary["reasons"])
