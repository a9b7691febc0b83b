import asyncio
import json
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import aiomqtt
import pytest

from testbed.stack import compose, down, ensure
from testbed.stack.endpoints import from_environment
from testbed.stack.fingerprint import fingerprint
from workloads.errors import InputError, PlatformError

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the installed source that the test may edit."""
    copies = {name: tmp_path / name for name in compose.sources()}
    for name, original in compose.sources().items():
        copies[name].parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if original.is_dir() else shutil.copy)(original, copies[name])
    monkeypatch.setattr(compose, "sources", lambda: copies)
    return copies


def test_a_stack_grows_heals_follows_the_source_and_goes(engine, new_project, source):
    project = new_project()

    def running(service=None):
        return {c.id for c in engine.containers(project) if c.running and service in (None, c.service)}

    first = ensure(1, project)
    original = running()
    assert len(original) == 4
    assert pickle.loads(pickle.dumps(first)) == first
    assert first.password not in repr(first)

    said = []
    assert ensure(1, project, said.append) == first
    assert said == []

    assert ensure(2, project) == first
    assert ensure(1, project) == first
    pool = running("node")
    assert original < running() and len(pool) == 2
    stores = {
        mount["Name"]
        for node in pool
        for mount in engine.client.api.inspect_container(node)["Mounts"]
        if mount["Destination"] == "/store"
    }
    assert len(stores) == 2

    victim = min(pool)
    engine.client.api.kill(victim)
    engine.client.api.wait(victim)
    ensure(2, project)
    assert running("node") == pool

    (source["node_agent"] / "news.txt").write_text("edited")
    before = running()

    async def during_a_run():
        port = urlsplit(first.broker).port
        async with aiomqtt.Client("127.0.0.1", port, username=first.username, password=first.password):
            ensure(1, project)

    with pytest.raises(PlatformError, match="a run is using it"):
        asyncio.run(during_a_run())
    assert running() == before

    second = ensure(1, project)
    assert (second.password, second.identity) == (first.password, first.identity)
    assert not running() & before and len(running("node")) == 2
    node = next(c for c in engine.containers(project) if c.service == "node")
    assert engine.read(node, "/opt/testbed/node_agent/news.txt") == "edited"

    down(project)
    assert engine.containers(project) == []
    volumes = {volume.name for volume in engine.client.volumes.list()}
    assert not volumes & stores
    assert not [name for name in volumes if name.startswith(project)]


def test_a_server_that_cannot_start_is_quoted(new_project, source):
    (source["compose"] / "mosquitto.conf").write_text("no_such_setting 1\n")
    with pytest.raises(PlatformError, match=r"(?s)broker stopped.*no_such_setting"):
        ensure(1, new_project())


def test_the_fingerprint_follows_names_and_contents_but_not_bytecode(source):
    seen = [fingerprint(source)]
    (source["registry"] / "__pycache__").mkdir(exist_ok=True)
    (source["registry"] / "__pycache__/x.pyc").write_text("x")
    assert fingerprint(source) == seen[0]
    file = source["registry"] / "x.py"
    for change in (file.touch, lambda: file.write_text("x"), lambda: file.rename(file.with_name("y.py"))):
        change()
        seen.append(fingerprint(source))
    assert len(set(seen)) == 4


def test_a_wheel_holds_the_same_build_context(tmp_path, need_tools):
    need_tools("uv")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    program = "from testbed.stack.compose import sources; print(*sources().values(), sep='\\n')"
    listing = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True)
    installed = dict(zip(compose.sources(), map(Path, listing.splitlines()), strict=True))
    assert all(path.exists() and path.is_relative_to(site) for path in installed.values())
    assert fingerprint(installed) == fingerprint(compose.sources())


@pytest.mark.parametrize(("nodes", "project"), [(0, "a"), (1001, "a"), (1, "My Stack"), (1, "../a")])
def test_bad_requests_are_refused(nodes, project):
    with pytest.raises(InputError):
        ensure(nodes, project)


def test_a_missing_engine_is_named_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(PlatformError, match=r"No Docker engine answers at .*absent.*make engine"):
        ensure(1)


def test_the_controller_container_reads_its_environment(tmp_path, monkeypatch):
    assert from_environment() is None
    credentials = tmp_path / "credentials.json"
    credentials.write_text(json.dumps({"format": 1, "username": "controller", "password": "secret"}))
    (tmp_path / "identity").write_text("a laptop")
    monkeypatch.setenv("TESTBED_BROKER", "mqtt://broker:1883")
    monkeypatch.setenv("TESTBED_PUSH_REGISTRY", "http://registry-push:5000")
    monkeypatch.setenv("TESTBED_CREDENTIALS", str(credentials))
    found = from_environment()
    assert (found.broker, found.password, found.identity) == ("mqtt://broker:1883", "secret", "a laptop")

    credentials.write_text(json.dumps({"format": 2}))
    with pytest.raises(PlatformError, match="format 1"):
        from_environment()
