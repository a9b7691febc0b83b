"""`docker compose up` at the root of a checkout that belongs to someone other than root."""

import csv
import os
import shutil
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
from testcontainers.compose import DockerCompose

from testbed.demo import POLICIES

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(900)
def test_compose_up_runs_the_demo_and_stays_up(engine, new_project, tmp_path, monkeypatch):
    checkout, project = tmp_path / "checkout", new_project()
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "results"))
    owner = os.getuid() or 4321
    os.chown(checkout / "compose.yaml", owner, -1)
    monkeypatch.setenv("TESTBED_PROJECT", project)
    monkeypatch.setenv("TESTBED_PAGE_PORT", "0")
    compose = DockerCompose(checkout, build=True, wait=False)
    compose.start()
    while (controller := compose.get_container("controller", include_all=True)).State != "exited":
        time.sleep(2)
    printed = "".join(compose.get_logs("controller"))
    assert controller.ExitCode == 0, printed

    (folder,) = (checkout / "results").iterdir()
    with (folder / "runs.csv").open() as file:
        runs = list(csv.DictReader(file))
    assert [(run["policy"], run["done"]) for run in runs] == [(policy, "80") for policy in POLICIES]
    assert all(f"{float(run['act']):,.2f}" in printed for run in runs)
    assert {path.stat().st_uid for path in (folder.parent, *folder.rglob("*"))} == {owner}

    running = [container for container in compose.get_containers() if container.State == "running"]
    assert sum(container.Service == "node" for container in running) == 4
    assert {p.URL for container in running for p in container.Publishers if p.PublishedPort} == {"127.0.0.1"}
    (page,) = (p.PublishedPort for p in compose.get_container("page").Publishers if p.PublishedPort)
    with urlopen(f"http://127.0.0.1:{page}/") as response:
        assert folder.name in response.read().decode()
    compose.stop()
