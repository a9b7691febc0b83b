"""Mirroring into a real registry. skopeo writes the archives and fills the registries that are read."""

import base64
import gzip
import json
import os
import tarfile

import pytest

from registry.client import digest_of
from registry.mirror import MIRROR_REPOSITORY
from testbed.images import look_up, mirror_images, mirrored_images
from testbed.images.mirroring import registry_url
from tests.registry.layouts import index_of, packed
from tests.registry.mock import mock_registry
from tests.registry.rig import archive, entry, real_registry, run
from workloads.errors import InputError, PlatformError

pytestmark = pytest.mark.usefixtures("registry")
BASE, APP, ARM, OTHER = (
    archive(entry(name, name.encode() * 999)) for name in ("base", "app", "arm", "s390x")
)
SKOPEO = "skopeo --insecure-policy copy --quiet"


def digests(*layers):
    return tuple(digest_of(packed(layer)) for layer in layers)


def manifests(image):
    return {platform: build.digest for platform, build in image.builds.items()}


@pytest.fixture
def two(layout):
    """Lists app:1, with an attestation. Gives its digest, and those of its builds."""
    builds = {"linux/amd64": layout.build([BASE, APP]), "linux/arm64": layout.build([ARM, APP], "arm64")}
    digest = layout.name("app:1", layout.index(*builds.values(), layout.attestation(builds["linux/arm64"])))
    return digest, {platform: build["digest"] for platform, build in builds.items()}


@pytest.mark.parametrize("form", ["folder", "archive", "gzip", "registry"])
def test_digests_and_platforms_are_kept(tmp_path, layout, two, registry, form):
    source, name = layout.folder, "app:1"
    with real_registry(tmp_path / "origin") as url:
        if form == "registry":
            source = name = f"{url.removeprefix('http://')}/team/app:1"
            run(
                f"{SKOPEO} --all --preserve-digests --dest-tls-verify=false oci:{layout.folder} docker://{source}"
            )
        elif form != "folder":
            source = tmp_path / "saved"
            with tarfile.open(source, "w:gz" if form == "gzip" else "w") as saved:
                saved.add(layout.folder, ".")
        [image] = mirror_images([str(source)])
    assert (str(image.name), image.digest, manifests(image)) == (name, *two)
    assert mirrored_images() == [image]
    # Another tool finds every part under the digest that it had.
    there = f"docker://{registry.url.removeprefix('http://')}/{MIRROR_REPOSITORY}@{two[0]}"
    run(f"{SKOPEO} --all --preserve-digests --src-tls-verify=false {there} oci:{tmp_path}/back")
    assert set(os.listdir(tmp_path / "back/blobs/sha256")) == set(os.listdir(layout.folder / "blobs/sha256"))


def test_only_the_nodes_platforms_are_copied_and_the_digest_still_finds_them(layout, registry):
    builds = [layout.build([BASE]), layout.build([OTHER], "s390x")]
    digest = layout.name("app:1", layout.index(*builds, *map(layout.attestation, builds)))
    assert list(mirror_images([layout.folder])[0].builds) == ["linux/amd64"]
    assert not registry.has_blob(MIRROR_REPOSITORY, *digests(OTHER))
    assert look_up([f"app@{digest}"])[f"app@{digest}"].stack == digests(BASE)
    with pytest.raises(InputError, match=r"no linux/arm64 build \(it has: linux/amd64, linux/s390x\)"):
        mirror_images([layout.folder], platforms=["amd64", "aarch64"])
    assert list(mirror_images([layout.folder], platforms=["all"])[0].builds) == ["linux/amd64", "linux/s390x"]


def test_an_archive_may_list_a_platform_that_it_lacks(layout, two):
    layout.path(*digests(ARM)).unlink()
    assert list(mirror_images([layout.folder])[0].builds) == ["linux/amd64"]


def test_a_layout_whose_own_index_is_the_image(layout):
    (layout.folder / "index.json").write_bytes(index_of([layout.build([BASE]), layout.build([ARM], "arm64")]))
    [image] = mirror_images([layout.folder])
    assert (str(image.name), list(image.builds)) == ("layout:latest", ["linux/amd64", "linux/arm64"])


def test_a_pinned_image_outlives_its_name(layout, tmp_path):
    layout.name("v1", layout.build([BASE]))
    mirror_images([layout.folder], name="app")
    pinned = look_up(["app"])["app"].reference
    newer = type(layout)(tmp_path / "newer")
    newer.name("v2", newer.build([APP]))
    mirror_images([newer.folder], name="docker.io/library/app:latest")
    assert [image.stack for image in look_up(["app", pinned]).values()] == [digests(APP), digests(BASE)]


def test_two_images_never_get_one_name(layout):
    layout.name("v1", layout.build([BASE]))
    layout.name("v2", layout.build([APP]))
    with pytest.raises(InputError, match='several images that would be called "app:latest"'):
        mirror_images([layout.folder], name="app")
    assert [str(image.name) for image in mirror_images([layout.folder])] == ["layout:v1", "layout:v2"]


@pytest.fixture
def saved(layout, tmp_path):
    layout.name("v1", layout.build([BASE, APP, BASE], Entrypoint=["/app"]))
    run(f"{SKOPEO} oci:{layout.folder} docker-archive:{tmp_path}/saved.tar:team/app:2")
    return tmp_path / "saved.tar"


def test_a_docker_save_archive_is_compressed_the_same_way_each_time(saved, registry):
    [image] = mirror_images([saved])
    build = image.builds["linux/amd64"]
    assert (str(image.name), build.config.entrypoint) == ("team/app:2", ("/app",))
    blobs = [b"".join(registry.read_blob(MIRROR_REPOSITORY, blob.digest, blob.size)) for blob in build.layers]
    assert list(map(gzip.decompress, blobs)) == [BASE, APP, BASE]
    assert mirror_images([saved]) == [image]


@pytest.mark.parametrize("compressed", [True, False])
def test_an_archive_in_both_forms_gives_compressed_layers(layout, tmp_path, compressed):
    """As newer engines save them: with containerd's store, and without."""
    digest = layout.name("app:1", layout.build([BASE]))
    config = json.loads(layout.path(digest).read_bytes())["config"]["digest"]
    layer = digest_of(packed(BASE) if compressed else BASE)
    layout.path(digest_of(BASE)).write_bytes(BASE)
    config, layer = (f"blobs/{name.replace(':', '/')}" for name in (config, layer))
    (layout.folder / "manifest.json").write_text(
        json.dumps([{"Config": config, "Layers": [layer], "RepoTags": ["saved:1"]}])
    )
    with tarfile.open(tmp_path / "both.tar", "w") as both:
        both.add(layout.folder, ".")
    [image] = mirror_images([tmp_path / "both.tar"])
    [blob] = image.builds["linux/amd64"].layers
    assert (blob.diff_id, blob.size < 200) == (digest_of(BASE), True)
    assert str(image.name) == ("app:1" if compressed else "saved:1")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole.replace(b"appapp", b"appaPp", 1), "is corrupt"),
        (lambda whole: whole[:3000], "not a whole tar archive"),
        (lambda whole: gzip.compress(whole)[:-99], "not a whole tar archive"),
        (lambda whole: b"", "not a whole tar archive"),
        (lambda whole: BASE, "holds no image"),
        (lambda whole: archive(entry("manifest.json", b"{")), "manifest.json is malformed"),
    ],
)
def test_a_damaged_archive_is_refused(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match=f"saved.tar: .*{message}"):
        mirror_images([saved])
    assert mirrored_images() == []


def test_a_corrupt_layer_leaves_no_image(layout, two):
    layout.path(*digests(APP)).write_bytes(packed(APP)[::-1])
    with pytest.raises(InputError, match="is corrupt"):
        mirror_images([layout.folder])
    assert mirrored_images() == []


@pytest.mark.parametrize(
    ("source", "message"),
    [("./none", "neither a file"), ("app.tar", "neither a file"), ("App", "lower case")],
)
def test_a_bad_source_is_named(source, message):
    with pytest.raises(InputError, match=message):
        mirror_images([source])


def test_an_image_that_the_engine_lacks_is_named(engine):
    with pytest.raises(InputError, match='no image has the tag "testbed-test/none:latest"'):
        mirror_images(["testbed-test/none"], engine=True)


@pytest.fixture
def private(layout, two):
    """A registry with app:1, whose tokens last for three requests and are given only to pi:secret."""
    with mock_registry() as server:
        for blob in layout.folder.glob("blobs/sha256/*"):
            server.add(blob.read_bytes())
        server.content["1"], uses = server.content[two[0]], {}

        def answer(request):
            login = request.headers.get("Authorization", "")
            if request.path.startswith("/token") and login == "Basic cGk6c2VjcmV0":
                token = os.urandom(8).hex()
                uses[f"Bearer {token}"] = 3
                request.reply(200, json.dumps({"token": token}).encode())
            elif uses.get(login, 0) > 0:
                uses[login] -= 1
                request.serve()
            else:
                request.reply(401, headers={"WWW-Authenticate": f'Bearer realm="{server.url}/token"'})

        server.answer, server.host = answer, server.url.removeprefix("http://")
        yield server


@pytest.mark.parametrize("helper", [False, True])
def test_dockers_stored_login_is_used(private, two, tmp_path, monkeypatch, helper):
    monkeypatch.setattr("registry.mirror.PARALLEL_PULLS", 1)  # so that no thread spends another's token
    with pytest.raises(InputError, match=f"docker login {private.host}"):
        mirror_images([f"{private.host}/app:1"])
    config = {"auths": {private.host: {"auth": base64.b64encode(b"pi:secret").decode()}}}
    if helper:
        config, program = {"credHelpers": {private.host: "test"}}, tmp_path / "docker-credential-test"
        program.write_text("""#!/bin/sh\necho '{"Username": "pi", "Secret": "secret"}'""")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert manifests(mirror_images([f"{private.host}/app:1"])[0]) == two[1]
    assert sum(path.endswith(*digests(APP)) for path, _, _ in private.seen) <= 2  # once, and once refused


def test_a_layer_that_is_there_is_not_fetched_and_a_corrupt_one_is_not_kept(private, registry):
    private.answer = lambda request: request.serve()
    private.content[digest_of(packed(ARM))] = packed(ARM)[::-1]
    with pytest.raises(PlatformError, match="is corrupt"):
        mirror_images([f"{private.host}/app:1"])
    assert not registry.has_blob(MIRROR_REPOSITORY, *digests(ARM))
    private.add(packed(ARM))
    mirror_images([f"{private.host}/app:1"])
    assert sum(path.endswith(*digests(BASE)) for path, _, _ in private.seen) == 1


@pytest.mark.parametrize(
    ("host", "plain_http", "has_authority", "url"),
    [
        ("docker.io", True, False, "https://registry-1.docker.io"),
        ("nas.example:5000", False, False, "https://nas.example:5000"),
        ("nas.example:5000", True, False, "http://nas.example:5000"),
        ("127.0.0.1.example", False, False, "https://127.0.0.1.example"),
        ("[::1]:5000", False, False, "http://[::1]:5000"),
        ("localhost:5000", False, True, "https://localhost:5000"),
    ],
)
def test_tls_is_the_default_off_this_machine(host, plain_http, has_authority, url):
    assert registry_url(host, plain_http, has_authority) == url
