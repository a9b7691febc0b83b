"""However a sweep is spread or interrupted, it gives the rows of one core."""

import os
import subprocess

import pytest

from tests.testbed.sweep import rig


@pytest.fixture
def study(tmp_path, need_tools):
    need_tools("unshare", "ip", "mount", "nsenter")
    return rig.write_study(tmp_path / "study")


@pytest.fixture
def trail(tmp_path):
    """Each run of the study's policy notes its node and process here."""
    return tmp_path / "trail"


def leaving(trail):
    return {name: value for name, value in os.environ.items() if name[:4] != "RAY_"} | {"TRAIL": str(trail)}


def on_one_core(study, *more, pause):
    out = study.parent / "one"
    subprocess.run(rig.command(study, out, "--jobs", 1, *more, pause=pause), check=True)
    return rig.rows(out)


def test_a_long_sweep_is_shared_with_ray(study, trail, tmp_path):
    command = rig.command(study, tmp_path / "out", "--seeds", 100, "--jobs", 2, pause=1)
    subprocess.run([*rig.ISOLATED, *command], env=leaving(trail), check=True)
    assert len(set(trail.read_text().splitlines())) >= 2
    assert rig.rows(tmp_path / "out") == on_one_core(study, "--seeds", 100, pause=1)


def test_two_nodes_that_have_none_of_the_files_give_the_same_rows(study, trail, tmp_path):
    sweep = ["--seeds", 30, "--set", "nodes.count=2,3"]
    command = rig.command(study, tmp_path / "out", *sweep, pause=1)
    rig.on_two_nodes(command, study, env=leaving(trail), check=True)
    assert {line.split()[0] for line in trail.read_text().splitlines()} == {"head", "second"}
    assert rig.rows(tmp_path / "out") == on_one_core(study, *sweep, pause=1)


def test_a_killed_sweep_resumes_to_the_same_rows(study, trail, tmp_path):
    out = tmp_path / "out"
    command = rig.command(study, out, "--seeds", 100, "--jobs", 1, pause=0.5)
    rig.kill_after(command, out, 4, env=leaving(trail))
    stored = rig.lines_stored(out)
    assert 4 <= stored < 200 and not (out / "runs.csv").exists()
    with (out / "sweep.jsonl").open("a") as file:
        file.write('[0, 99, "rand')

    resumed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"Resuming: {stored} of 200" in resumed.stderr
    assert rig.lines_stored(out) == 200
    assert rig.rows(out) == on_one_core(study, "--seeds", 100, pause=0.5)
