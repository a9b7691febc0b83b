"""Bad input ends with status 2 and a message, never with a traceback or a half-made result."""

import os
import shlex
import subprocess
import sys

import pytest

FILES = {
    "tabs.yaml": "nodes:\n\t- a",
    "empty.yaml": "",
    "mine.py": "from testbed import Policy\nclass P(Policy):\n  def place(self, task, cluster): return 1 / 0",
}
ONE = "--policy random --out out"


@pytest.fixture
def testbed(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(line, **environment):
        command = [sys.executable, "-m", "testbed.cli", *shlex.split(line)]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"simulate demmo {ONE}", 'closest: "demo"'),
        (f"simulate . {ONE}", "neither a file nor"),
        (f"simulate tabs.yaml {ONE}", "tabs.yaml line 2"),
        (f"simulate empty.yaml {ONE}", "expected keys"),
        (f"simulate demo {ONE} --set nodes.cache=5", "needs a unit"),
        (f"simulate demo {ONE} --set nodes.cache", "KEY=VALUE"),
        (f"simulate demo {ONE} --set nodes.count=99999999", "10000"),
        (f"simulate demo {ONE} --set 'workload={{file: absent.csv}}'", "absent.csv: No such file"),
        (f"simulate demo {ONE} --seed x", "--seed"),
        (f"simulate demo {ONE} --weights absent", "weights"),
        ("simulate demo --policy mine.py --out out", "mine.py line 3: ZeroDivisionError"),
        ("simulate demo --policy random --out mine.py", "is a file"),
        ("simulate demo --policy random --out mine.py/out", "cannot write"),
        ("simulate demo --policy random --out . --force", "not a result"),
        ("run demo --policy randon --out out", 'closest: "random"'),
        (f"compare demo {ONE} --set nodes.count=2,many", "with nodes.count=many"),
        (f"compare demo {ONE} --set nodes.count=2 --set nodes.count=3", "twice"),
        (f"compare demo {ONE} --set 'nodes.count={{2'", "--set nodes.count"),
        (f"compare demo {ONE} --seeds -1", "from 1 up"),
        (
            "compare demo --policy mine.py --jobs 1 --out failed",
            "every run failed; the first: policy mine.py",
        ),
        ("check absent.py:P", "No such file"),
        ("check random --scenario tabs.yaml", "line 2"),
    ],
)
def test_bad_input(testbed, tmp_path, line, words):
    ended = testbed(line)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert words in ended.stderr and "Traceback" not in ended.stderr
    assert not (tmp_path / "out").exists()


def test_a_sweep_with_some_failed_runs_keeps_the_rest_and_ends_with_1(testbed, tmp_path):
    swept = "--set 'workload.duration=3,{uniform: [1, 9]}' --seeds 2 --jobs 1"
    ended = testbed(f"compare demo {ONE} --policy mine.py {swept}", PYTHONIOENCODING="ascii")
    assert (ended.returncode, ended.stderr) == (1, "")
    assert "4 of 8 runs failed" in ended.stdout
    assert len((tmp_path / "out/runs.csv").read_text().splitlines()) == 9
    assert (tmp_path / "out/report.html").exists()


def test_the_same_seed_gives_the_same_table_in_any_process(testbed, tmp_path):
    for hash_seed in "12":
        testbed(f"simulate demo --policy ilr-sa --seed 4 --out {hash_seed}", PYTHONHASHSEED=hash_seed)
    assert (tmp_path / "1/tasks.csv").read_bytes() == (tmp_path / "2/tasks.csv").read_bytes()
