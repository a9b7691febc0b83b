"""A real registry and real network namespaces without a container engine, for tests and benchmarks."""

import ctypes
import io
import json
import os
import socket
import subprocess
import tarfile
from contextlib import ExitStack, contextmanager

from registry.client import Blob, RegistryClient, digest_of
from registry.manifests import OCI_CONFIG, OCI_LAYER, OCI_MANIFEST

REGISTRY_ADDRESS = "10.77.0.1"
CLONE_NEWNET = 0x40000000


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def real_registry(directory, host="127.0.0.1", port=None, http=None, ca_file=None):
    """The CNCF registry in the caller's network namespace. Gives its URL."""
    directory.mkdir(exist_ok=True)
    address = f"{host}:{port or free_port()}"
    config = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(directory)}, "cache": {"blobdescriptor": "inmemory"}},
        "http": {"addr": address, "secret": "test", **(http or {})},
    }
    (directory / "config.yml").write_text(json.dumps(config))
    url = f"{'https' if ca_file else 'http'}://{address}"
    command = ["setpriv", "--pdeathsig", "KILL", "docker-registry", "serve", directory / "config.yml"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            RegistryClient(url, ca_file=ca_file, patience=60).local_address()
            yield url
        finally:
            process.kill()


class Namespace:
    """A network namespace that lasts as long as a child process, so that none can be left behind."""

    def __init__(self, cleanup):
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        holder = cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert holder.stdout.readline(), "cannot make a network namespace: run as root"
        self.pid = holder.pid

    @contextmanager
    def entered(self):
        """Moves the calling thread, and with it the threads and processes that it starts."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as target:
            _set_namespace(target)
            try:
                yield
            finally:
                _set_namespace(home)

    def run(self, *commands):
        with self.entered():
            return "".join(map(run, commands))


def _set_namespace(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def network(nodes, mtu=1500):
    """A sender and some nodes on a bridge, with no way out. Gives the sender, and the nodes by address."""
    with ExitStack() as cleanup:
        switch = Namespace(cleanup)
        switch.run("ip link add bridge0 type bridge", "ip link set bridge0 up")
        hosts = {f"10.77.0.{number}": Namespace(cleanup) for number in range(1, nodes + 2)}
        for number, (address, host) in enumerate(hosts.items()):
            switch.run(
                f"ip link add port{number} mtu {mtu} type veth peer name eth0 mtu {mtu} netns {host.pid}",
                f"ip link set port{number} master bridge0 up",
            )
            host.run(f"ip address add {address}/16 dev eth0", "ip link set eth0 up", "ip link set lo up")
        yield hosts.pop(REGISTRY_ADDRESS), hosts


def entry(name, content=b"", kind=tarfile.REGTYPE, mode=0o644, **fields):
    """An archive entry and its content."""
    header = tarfile.TarInfo(name)
    header.type, header.mode, header.size = kind, mode, len(content)
    for field, value in fields.items():
        setattr(header, field, value)
    return header, content


def archive(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as writer:
        for header, content in entries:
            writer.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def describe(content, uncompressed=None):
    media_type = OCI_LAYER if uncompressed is None else f"{OCI_LAYER}+gzip"
    return Blob(digest_of(content), len(content), media_type, digest_of(uncompressed or content))


def descriptor(content, media_type, **fields):
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content), **fields}


def image(layers, architecture="amd64", process=None, types=(OCI_MANIFEST, OCI_CONFIG)):
    """The manifest and the configuration of an image of these Blobs."""
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]}
    config = json.dumps({"os": "linux", "architecture": architecture, "rootfs": rootfs, "config": process})
    manifest = {
        "schemaVersion": 2,
        "mediaType": types[0],
        "config": descriptor(config.encode(), types[1]),
        "layers": [
            {"mediaType": blob.media_type, "digest": blob.digest, "size": blob.size} for blob in layers
        ],
    }
    return json.dumps(manifest).encode(), config.encode()


def push(client, repository, content):
    client.push_blob(repository, digest_of(content), len(content), lambda: content)
