import gzip
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import zstandard

from node_agent.store import LayerStore, PullError
from node_agent.unpack import Limits
from registry.client import RegistryClient, digest_of
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from tests.registry.conftest import needs_root
from tests.registry.mock import mock_registry
from tests.registry.rig import archive, describe, entry, real_registry, run

pytestmark = needs_root

NOISE = random.Random(1).randbytes(1_500_000)
PLAIN = archive(entry("noise", NOISE))
PACKED = gzip.compress(PLAIN, 1)
LARGE = describe(PACKED, PLAIN)
TINY_CONTENT = archive(entry("tiny", b"x"))
TINY = describe(TINY_CONTENT)


@pytest.fixture
def mock():
    with mock_registry() as server:
        server.add(PACKED)
        server.add(TINY_CONTENT)
        yield server


@pytest.fixture
def store(mock, tmp_path):
    return LayerStore(tmp_path, RegistryClient(mock.url))


def assert_empty(store, directory):
    assert store.disk_bytes() == 0
    assert not [*(directory / "l").iterdir(), *(directory / "inputs").iterdir()]


def in_two(compress):
    return lambda plain: compress(plain[:700]) + compress(plain[700:])


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, zstandard.compress, in_two(gzip.compress), in_two(zstandard.compress)]
)
def test_each_compression(mock, store, compress):
    mock.add(content := compress(PLAIN))
    store.fetch("app", [("key", describe(content, PLAIN))])
    assert (store.path("key") / "noise").read_bytes() == NOISE
    assert store.disk_bytes() == (1 + 367) * 4096


def test_synthetic_layers_from_a_real_registry_in_constant_memory(tmp_path, need_tools):
    need_tools("docker-registry")
    with real_registry(tmp_path / "registry") as url:
        client = RegistryClient(url)
        store = LayerStore(tmp_path / "store", client)
        tracemalloc.start()
        try:
            blobs = publish(client, {str(size): size for size in (0, 30, 540, 600, 65_535, 60_000_000)})
            store.fetch(SYNTHETIC_REPOSITORY, list(blobs.items()))
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
        finally:
            tracemalloc.stop()
    [file] = store.path("60000000").iterdir()
    assert 60_000_000 - 2048 < file.stat().st_size < 60_000_000
    store.clear()


def test_a_key_is_pulled_once_and_is_only_a_name(mock, store, tmp_path):
    odd = "../a:b,c\0" * 100
    store.fetch("app", [(odd, TINY), ("other", TINY), (odd, TINY)])
    store.fetch("app", [("other", TINY)])
    assert len(mock.seen) == 2
    assert store.path(odd).parent == tmp_path / "l"
    evicted = store.path(odd)
    store.evict([odd, "unknown"])
    assert not evicted.exists()
    assert (store.path("other") / "tiny").read_bytes() == b"x"
    assert store.disk_bytes() == 2 * 4096


DAMAGE = {
    "flipped": PACKED[:900_000] + b"????" + PACKED[900_004:],
    "headless": b"??" + PACKED[2:],
    "truncated": PACKED[:-100],
    "extended": PACKED + b"?",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_blob_is_retried_then_fails_the_whole_fetch(mock, store, tmp_path, damage):
    mock.content[LARGE.digest] = DAMAGE[damage]
    with pytest.raises(PullError, match=r'layer "bad".*3 attempts'):
        store.fetch("app", [("good", TINY), ("bad", LARGE)])
    assert sum(LARGE.digest in path for path, _, _ in mock.seen) == 3
    with pytest.raises(PullError, match=r"input.*3 attempts"):
        store.receive("app", LARGE)
    assert_empty(store, tmp_path)


def test_a_blob_damaged_once_arrives(mock, store):
    mock.script = [lambda request: request.reply(200, DAMAGE["flipped"])]
    store.fetch("app", [("key", LARGE)])
    assert (store.path("key") / "noise").read_bytes() == NOISE


@pytest.mark.parametrize(
    ("blob", "message"),
    [
        (replace(LARGE, diff_id=TINY.digest), "diff id"),
        (replace(TINY, diff_id=LARGE.digest), "diff id"),
        (replace(TINY, digest=digest_of(b"absent")), "404"),
    ],
)
def test_what_a_retry_cannot_mend_fails_at_once(mock, store, tmp_path, blob, message):
    with pytest.raises(PullError, match=message):
        store.fetch("app", [("key", blob)])
    assert len(mock.seen) == 1
    assert_empty(store, tmp_path)


def test_a_layer_past_the_limit_fails(mock, tmp_path):
    store = LayerStore(tmp_path, RegistryClient(mock.url), Limits(bytes=1_000_000))
    with pytest.raises(PullError, match="limit of 1000000 bytes"):
        store.fetch("app", [("key", LARGE)])
    assert_empty(store, tmp_path)


def test_a_full_disk_fails_clearly_and_eviction_mends_it(mock, tmp_path):
    run(f"mount -t tmpfs -o size=2m tmpfs {tmp_path}")
    try:
        store = LayerStore(tmp_path, RegistryClient(mock.url))
        store.fetch("app", [("first", LARGE)])
        with pytest.raises(PullError, match=r"disk .* is full"):
            store.fetch("app", [("second", LARGE)])
        store.evict(["first"])
        store.fetch("app", [("second", LARGE)])
    finally:
        run(f"umount --lazy {tmp_path}")


@pytest.mark.parametrize("stop", [LayerStore.abort, LayerStore.clear])
@pytest.mark.parametrize("midway", [False, True])
def test_a_stalled_transfer_can_be_aborted(mock, store, tmp_path, midway, stop):
    def stall(request):
        if midway:
            request.serve(cut=500_000)
        request.hang()

    mock.script = [stall]
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(store.fetch, "app", [("key", LARGE)])
        assert mock.hanging.wait(30)
        received = store.receive("app", TINY)
        assert received.read_bytes() == TINY_CONTENT
        received.unlink()
        stop(store)
        with pytest.raises(PullError, match="aborted"):
            fetching.result(timeout=30)
    assert_empty(store, tmp_path)
    store.fetch("app", [("key", LARGE)])


def test_a_new_store_removes_its_own_leftovers_only(mock, store, tmp_path):
    store.fetch("app", [("key", TINY)])
    store.receive("app", TINY)
    (tmp_path / "notes").touch()
    assert_empty(LayerStore(tmp_path, RegistryClient(mock.url)), tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["inputs", "l", "notes", "trash"]
