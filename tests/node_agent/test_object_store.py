"""Two stores, one of which serves on loopback."""

import http.client
import socket

import pytest

from node_agent import object_store
from node_agent.object_store import FAILURES, ObjectStore, signature

KEY, SIZES, ADDRESS = "k", {"k": 200_000}, "127.0.0.1"


@pytest.fixture
def stores(tmp_path, monkeypatch):
    with socket.create_server((ADDRESS, 0)) as probe:
        monkeypatch.setattr(object_store, "PORT", probe.getsockname()[1])
    stored = []
    near, far = (ObjectStore(tmp_path / name, SIZES, "secret", stored.append) for name in ("near", "far"))
    far.serve(ADDRESS, 30)
    yield near, far, stored
    far.close()


def test_an_object_is_put_and_got(stores):
    near, far, stored = stores
    with pytest.raises(FAILURES, match="404"):
        near.exchange("GET", KEY, ADDRESS, 30, 30)
    near.exchange("PUT", KEY, ADDRESS, 30, 30)
    near.exchange("GET", KEY, ADDRESS, 30, 30)
    assert (stored, (far.directory / KEY).stat().st_size) == ([KEY], 200_000)


def test_a_node_of_another_run_is_refused(stores):
    near, far, _ = stores
    far.write(KEY)
    near.secret = "another"
    with pytest.raises(FAILURES, match="401"):
        near.exchange("GET", KEY, ADDRESS, 30, 30)


def test_a_damaged_copy_is_not_taken(stores):
    near, far, _ = stores
    (far.directory / KEY).write_bytes(bytes(200_000))
    with pytest.raises(FAILURES, match="corrupt"):
        near.exchange("GET", KEY, ADDRESS, 30, 30)


def test_half_an_object_is_never_stored(stores):
    _, far, stored = stores
    connection = http.client.HTTPConnection(ADDRESS, object_store.PORT)
    half = next(object_store.content(KEY, SIZES[KEY]))
    connection.request("PUT", f"/{KEY}", half, {"Authorization": signature("secret", "PUT", KEY)})
    connection.sock.shutdown(socket.SHUT_WR)
    with pytest.raises(FAILURES):
        connection.getresponse()
    connection.close()
    assert (stored, list(far.directory.iterdir())) == ([], [])
