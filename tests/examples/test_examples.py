import runpy
from pathlib import Path

import pytest

import testbed

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["fewest_missing_bytes", "shortest_first"])
def test_a_policy_passes_the_checker(name):
    assert testbed.check_policy(f"{EXAMPLES / name}.py") == []


def test_the_rule_pulls_less_than_lru():
    kept = testbed.simulate("demo", "random", eviction=f"{EXAMPLES}/keep_needed.py").summary
    assert kept["bytes_pulled"] < testbed.simulate("demo", "random").summary["bytes_pulled"]


def test_from_python(capsys):
    runpy.run_path(str(EXAMPLES / "from_python.py"))
    assert capsys.readouterr().out.count("of tasks start within") == 2
