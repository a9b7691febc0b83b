import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from registry.client import (
    CorruptBlobError,
    ImageConfig,
    Manifest,
    NotFoundError,
    RegistryClient,
    RegistryError,
    digest_of,
)
from registry.manifests import MANIFEST_TYPES, OCI_CONFIG, platform_name
from registry.transport import Cancellation, CancelledError
from tests.registry.mock import mock_registry
from tests.registry.rig import (
    archive,
    describe,
    descriptor,
    entry,
    free_port,
    image,
    push,
    real_registry,
    run,
)
from workloads.errors import InputError

CONTENT = random.Random(1).randbytes(700_000)
DIGEST = digest_of(CONTENT)
BASIC = "Basic cGk6c2VjcmV0"  # pi:secret
OCI = (*MANIFEST_TYPES[:2], OCI_CONFIG)
DOCKER = (*MANIFEST_TYPES[2:], "application/vnd.docker.container.image.v1+json")


def read(client, **options):
    return b"".join(client.read_blob("app", DIGEST, len(CONTENT), **options))


@pytest.fixture
def mock(mock):
    mock.add(CONTENT)
    return mock


@pytest.mark.parametrize(("repository", "types"), [("oci/app", OCI), ("docker/app", DOCKER)])
def test_each_node_gets_its_own_platform_from_an_index(client, repository, types):
    entries, layers = [], {}
    process = {"Entrypoint": ["run"], "Cmd": None, "Env": ["A=1"], "User": "7:8", "WorkingDir": "/srv"}
    for architecture in ("unknown", "amd64", "arm64"):
        content = archive(entry(architecture))
        layers[architecture] = (describe(content),)
        manifest, config = image(layers[architecture], architecture, process, types[1:])
        push(client, repository, content)
        push(client, repository, config)
        client.push_manifest(repository, architecture, manifest, types[1])
        platform = {"os": "unknown" if architecture == "unknown" else "linux", "architecture": architecture}
        entries.append(descriptor(manifest, types[1], platform=platform))
    entries[2]["platform"]["variant"] = "v8"
    index = {"schemaVersion": 2, "mediaType": types[0], "manifests": entries}
    digest = client.push_manifest(repository, "all", json.dumps(index).encode(), types[0])

    config = ImageConfig(("run",), (), ("A=1",), "7:8", "/srv")
    arm = Manifest(entries[2]["digest"], "linux/arm64", layers["arm64"], config)
    for reference in ("all", digest, "arm64"):
        assert client.resolve(repository, reference, "linux/arm64") == arm
    assert msgspec.json.decode(msgspec.json.encode(arm), type=Manifest) == arm
    assert client.resolve(repository, "all", "linux/amd64").layers == layers["amd64"]
    assert client.platforms(repository, "all") == ["linux/amd64", "linux/arm64"]
    with pytest.raises(NotFoundError, match=r"no linux/arm64 build \(it has: linux/amd64\)"):
        client.resolve(repository, "amd64", "linux/arm64")


@pytest.mark.parametrize(
    ("text", "name"),
    [("aarch64", "linux/arm64"), ("linux/x86_64", "linux/amd64"), ("linux/arm/v7", "linux/arm/v7")],
)
def test_platform_spellings(text, name):
    assert platform_name(text) == name


def test_an_unknown_image_is_named(client):
    with pytest.raises(NotFoundError, match='image "nothing:1" is not in'):
        client.resolve("nothing", "1", "linux/amd64")


@pytest.mark.parametrize(
    ("repository", "tag"), [("../app", "1"), ("App", "1"), ("app", "1?x"), ("app", "1\n")]
)
def test_names_stay_out_of_the_url(mock, repository, tag):
    with pytest.raises(InputError):
        RegistryClient(mock.url).platforms(repository, tag)
    assert not mock.seen


@pytest.mark.parametrize("document", [b"<html>", b"{}", b'{"config": {"digest": "../x", "size": 1}}'])
def test_a_malformed_manifest_is_refused(mock, document):
    mock.content["1"] = document
    with pytest.raises(RegistryError, match=r"malformed|no OCI"):
        RegistryClient(mock.url).resolve("app", "1", "linux/amd64")


def test_a_manifest_must_match_the_digest_asked_for(mock):
    mock.content[DIGEST] = b"{}"
    with pytest.raises(CorruptBlobError):
        RegistryClient(mock.url).resolve("app", DIGEST, "linux/amd64")


def test_reads_use_the_warmed_connections(mock):
    client = RegistryClient(mock.url)
    assert client.local_address() == "127.0.0.1"
    warmed = {port for _, _, port in mock.seen}
    for _ in range(5):
        assert read(client) == CONTENT
    assert len(warmed) == 3
    assert {port for _, _, port in mock.seen} == warmed


def test_a_source_port_can_be_used_again_at_once(mock):
    client, port = RegistryClient(mock.url, patience=0), free_port()
    for _ in range(3):
        assert read(client, source_port=port) == CONTENT
    assert [port for _, _, port in mock.seen] == [port] * 3


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_is_resumed(mock, ranges):
    mock.script = [lambda request: request.serve(cut=300_000)]
    mock.answer = lambda request: request.serve(ranges=ranges)
    assert read(RegistryClient(mock.url)) == CONTENT
    assert [headers.get("Range") for _, headers, _ in mock.seen] == [None, "bytes=300000-"]


def test_progress_renews_patience(mock):
    mock.answer = lambda request: request.serve(cut=100_000)
    assert read(RegistryClient(mock.url, patience=0)) == CONTENT


def test_a_slow_transfer_is_no_timeout(mock):
    def trickle(request):
        request.reply(200, CONTENT, cut=0)
        for byte in CONTENT[:30]:
            request.wfile.write(bytes([byte]))
            time.sleep(0.1)
        request.wfile.write(CONTENT[30:])

    mock.script = [trickle]
    assert read(RegistryClient(mock.url, silence=2)) == CONTENT
    assert len(mock.seen) == 1


@pytest.mark.parametrize("answer", [lambda request: request.hang(), lambda request: request.reply(503)])
def test_nothing_waits_for_ever(mock, answer):
    mock.answer = answer
    with pytest.raises(RegistryError, match="still failing"):
        read(RegistryClient(mock.url, patience=0.2, silence=0.1))


def test_a_registry_that_was_away_is_found_again(tmp_path, need_tools):
    need_tools("docker-registry")
    port = free_port()
    with real_registry(tmp_path, port=port) as url:
        client = RegistryClient(url)
        push(client, "app", CONTENT)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read, client)
        time.sleep(1)
        assert not reading.done()
        with real_registry(tmp_path, port=port):
            assert reading.result() == CONTENT


def test_a_handshake_that_is_never_answered_can_be_cancelled():
    cancellation = Cancellation()
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        client = RegistryClient(f"https://127.0.0.1:{server.getsockname()[1]}")
        reading = pool.submit(read, client, cancellation=cancellation)
        with server.accept()[0]:
            cancellation.cancel()
            with pytest.raises(CancelledError):
                reading.result(timeout=30)


def test_basic_login_is_remembered(mock):
    def answer(request):
        if request.headers["Authorization"] == BASIC:
            return request.serve()
        request.reply(401, headers={"WWW-Authenticate": 'Basic realm="registry"'})

    mock.answer = answer
    client = RegistryClient(mock.url, "pi", "secret")
    assert read(client) == read(client) == CONTENT
    assert len(mock.seen) == 3
    with pytest.raises(RegistryError, match=r"HTTP 401.*password"):
        read(RegistryClient(mock.url, "pi", "wrong"))


def test_a_token_that_expires_between_layers_is_renewed(mock):
    valid = ["first"]

    def answer(request):
        if request.path == "/token?scope=repository%3Aapp%3Apull&service=mock":
            assert request.headers["Authorization"] == BASIC
            request.reply(200, json.dumps({"token": valid[0]}).encode())
        elif request.headers["Authorization"] == f"Bearer {valid[0]}":
            request.serve()
        else:
            challenge = f'Bearer realm="{mock.url}/token",service="mock",scope="repository:app:pull"'
            request.reply(401, headers={"WWW-Authenticate": challenge})

    mock.answer = answer
    client = RegistryClient(mock.url, "pi", "secret")
    assert read(client) == read(client) == CONTENT
    valid[0] = "second"
    assert read(client) == CONTENT
    assert sum(path.startswith("/token") for path, _, _ in mock.seen) == 2


def test_no_credentials_follow_a_redirect(mock):
    with mock_registry() as other:
        other.add(CONTENT)
        mock.script = [lambda request: request.reply(401, headers={"WWW-Authenticate": "Basic"})]
        mock.answer = lambda request: request.reply(307, headers={"Location": other.url + request.path})
        client = RegistryClient(mock.url, "pi", "secret")
        assert read(client) == CONTENT
        challenge = {"WWW-Authenticate": f'Bearer realm="{other.url}/token"'}
        other.answer = lambda request: request.reply(401, headers=challenge)
        with pytest.raises(RegistryError, match="401"):
            read(client)
    assert mock.seen[-1][1]["Authorization"] == BASIC
    assert [headers.get("Authorization") for _, headers, _ in other.seen] == [None, None]


def test_a_loop_of_redirects_ends(mock):
    mock.answer = lambda request: request.reply(307, headers={"Location": request.path})
    with pytest.raises(RegistryError, match="307"):
        read(RegistryClient(mock.url))


def test_tls_trusts_only_the_given_authority(tmp_path, need_tools):
    need_tools("docker-registry", "openssl")
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    run(
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} "
        f"-out {certificate} -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
    )
    tls = {"tls": {"certificate": str(certificate), "key": str(key)}}
    with real_registry(tmp_path, http=tls, ca_file=certificate) as url:
        client = RegistryClient(url, ca_file=certificate)
        push(client, "app", CONTENT)
        assert read(client) == CONTENT
        with pytest.raises(RegistryError, match="not trusted"):
            read(RegistryClient(url))
