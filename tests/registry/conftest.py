import os

import pytest

from registry.client import RegistryClient
from tests.registry.mock import mock_registry
from tests.registry.rig import real_registry

# In CI these tests run regardless, and fail.
needs_root = pytest.mark.skipif(os.geteuid() != 0 and os.environ.get("CI") != "true", reason="needs root")


@pytest.fixture(scope="module")
def client(tmp_path_factory, need_tools):
    """A client of a real registry."""
    need_tools("docker-registry")
    with real_registry(tmp_path_factory.mktemp("registry")) as url:
        yield RegistryClient(url)


@pytest.fixture
def mock():
    with mock_registry() as server:
        yield server
