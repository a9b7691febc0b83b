import gzip
import hashlib
import io
import lzma
import subprocess
import sys
import tarfile

import pytest

from registry import synthesis
from registry.synthesis import MIN_LAYER_BYTES, SYNTHETIC_REPOSITORY, image_tag, layer_content, publish
from tests.registry.rig import run
from workloads.errors import InputError

SIZES = [29, 30, 31, 529, 530, 545, 546, 1057, 1058, 65_535, 65_536, 65_537, 700_001]


def content(name, size):
    return b"".join(layer_content(name, size))


def test_every_size_is_exact_and_an_archive():
    for size in [*range(MIN_LAYER_BYTES, 1700), *SIZES]:
        blob = content("a", size)
        assert len(blob) == size
        plain = gzip.decompress(blob) if size < 65_536 else blob
        with tarfile.open(fileobj=io.BytesIO(plain)) as reader:
            assert len(reader.getmembers()) == (size >= 546)


def test_names_give_different_layers_even_at_the_floor():
    assert len({content(str(name), MIN_LAYER_BYTES) for name in range(1000)}) == 1000


def test_content_is_the_same_in_every_process():
    script = "from registry.synthesis import *; open(1, 'wb').writelines(layer_content('a', 700_001))"
    assert subprocess.check_output([sys.executable, "-c", script]) == content("a", 700_001)


def test_layers_do_not_compress():
    assert len(lzma.compress(content("a", 2_000_000), preset=1)) > 0.998 * 2_000_000


def test_published_images_are_real_to_other_tools(client, tmp_path, need_tools):
    need_tools("skopeo", "umoci")
    layers = {f'../"{size}" é\n': size for size in [0, *SIZES]}
    steps = []
    blobs = publish(client, layers, {"My App:1/é": list(layers)}, lambda *step: steps.append(step))
    stack = [blobs[name] for name in layers]
    assert [blob.size for blob in stack] == [29, *SIZES]
    assert steps[-1] == (29 + sum(SIZES),) * 2
    for blob in stack:
        stored = b"".join(client.read_blob(SYNTHETIC_REPOSITORY, blob.digest, blob.size))
        assert blob.digest.endswith(hashlib.sha256(stored).hexdigest())

    tag = image_tag("My App:1/é", stack)
    assert client.resolve(SYNTHETIC_REPOSITORY, tag, "linux/arm64").layers == tuple(stack)
    source = f"{client.url.replace('http', 'docker')}/{SYNTHETIC_REPOSITORY}:{tag}"
    copy = "skopeo copy --insecure-policy --src-tls-verify=false --dest-oci-accept-uncompressed-layers"
    run(f"{copy} {source} oci:{tmp_path}/image:app")
    run(f"umoci unpack --rootless --image {tmp_path}/image:app {tmp_path}/bundle")
    assert len(list((tmp_path / "bundle/rootfs").iterdir())) == sum(size >= 546 for size in SIZES)


def test_publishing_again_makes_nothing(client, monkeypatch):
    monkeypatch.setattr(synthesis, "_LAYERS_PER_RECEIPT", 2)
    layers = {"p": 100, "q": 100_000, "r": 5000}
    first = publish(client, layers, {"app": ["p", "q"]})
    assert publish(client, {**layers, "p": 101})["p"].size == 101
    monkeypatch.setattr(synthesis, "layer_content", None)
    assert publish(client, dict(reversed(layers.items())), {"app": ("p", "q")}) == first


@pytest.mark.parametrize(
    ("layers", "message"),
    [({"base": -1}, "outside"), ({"base": 10**12}, "outside"), ({"bass": 1}, "closest")],
)
def test_bad_requests_are_refused_before_any_upload(layers, message):
    with pytest.raises(InputError, match=message):
        publish(None, layers, {"app": ["base"]})
