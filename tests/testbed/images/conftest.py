from types import SimpleNamespace

import pytest

from registry.client import RegistryClient
from tests.registry.layouts import Layout
from tests.registry.rig import real_registry


@pytest.fixture
def registry(tmp_path, monkeypatch, need_tools):
    """A client of a real registry, which takes the place of the stack's. The user has no logins."""
    need_tools("docker-registry", "skopeo")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    with real_registry(tmp_path / "stack") as url:
        endpoints = SimpleNamespace(registry=url, registry_username=None, registry_password=None)
        monkeypatch.setattr("testbed.stack.ensure", lambda nodes, progress: endpoints)
        yield RegistryClient(url)


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")
