"""The tutorial, word for word, from a wheel installed outside the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STEP = re.compile(r"Save as `([^`]+)`:\n\n```\w+\n(.*?)```|```sh\n(.*?)```", re.DOTALL)


@pytest.fixture
def installed(tmp_path, need_tools):
    """The bin directory of an environment with the wheel, and its dependencies as locked."""
    need_tools("uv")
    environment = tmp_path / "venv"

    def uv(*arguments):
        settings = os.environ | {"UV_PROJECT_ENVIRONMENT": str(environment), "VIRTUAL_ENV": str(environment)}
        subprocess.run(["uv", "--quiet", *map(str, arguments)], cwd=ROOT, env=settings, check=True)

    uv("build", "--wheel", "--out-dir", tmp_path)
    uv("sync", "--frozen", "--no-dev", "--no-install-project", "--python", sys.executable)
    uv("pip", "install", "--no-deps", *tmp_path.glob("*.whl"))
    return environment / "bin"


def test_tutorial(installed, new_project, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PATH": f"{installed}:{os.environ['PATH']}", "TESTBED_PROJECT": new_project()}
    for name, text, commands in STEP.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if name:
            (work / name).write_text(text)
            continue
        done = subprocess.run(
            ["sh", "-ec", commands], cwd=work, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"

    def summary(folder):
        return json.loads((work / folder / "summary.json").read_text())

    assert {line.split(",")[2] for line in (work / "first/tasks.csv").read_text().split()[1:]} == {"pi-1"}
    assert summary("kept")["act"] < summary("first")["act"]
    assert summary("real")["done"] == summary("validated/measured")["done"] == 60
    assert (work / "validated/figures/ends.pdf").read_bytes().startswith(b"%PDF")
    assert len((work / "sweep/runs.csv").read_text().splitlines()) == 1 + 4 * 10 * 3
