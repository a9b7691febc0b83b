"""Puts the agent on one host."""

import hashlib
import io
import json
import tarfile

from node_agent.mqtt import CREDENTIALS_FORMAT, lab_username
from testbed.lab import ssh
from testbed.lab.checks import Facts
from testbed.lab.credentials import Credentials
from testbed.lab.inventory import Host, Inventory
from testbed.stack import compose

RUNNING = ("active", "running")
"""As systemd and Docker put it."""


def install(lab: Inventory, credentials: Credentials, host: Host, facts: Facts, bundle: bytes) -> str:
    """Sends only what the host lacks, and leaves alone an agent that is as it should be. Says what it did."""
    release = hashlib.sha256(bundle).hexdigest()[:16]
    archive = _archive(settings(lab, credentials, host, f"edge-testbed-agent:{release}"))
    stamp = hashlib.sha256(archive).hexdigest()
    if facts["stamp"] == stamp and facts["state"] in RUNNING:
        return "unchanged"
    if release not in facts[f"{host.runtime}_releases"].split():
        ssh.act(host, "receive", host.runtime, release, given=bundle)
    ssh.act(host, "start", host.runtime, release, stamp, given=archive)
    return "updated" if facts["stamp"] else "installed"


def settings(lab: Inventory, credentials: Credentials, host: Host, image: str) -> dict[str, str]:
    """The files of the host's /etc/edge-testbed. They hold no secret but its own password."""
    login = {"username": lab_username(host.name), "password": credentials.passwords[host.name]}
    # The inventory admits no character in these that systemd or Compose would interpret.
    variables = {
        "TESTBED_ID": host.name,
        "TESTBED_LABELS": " ".join(host.labels),
        "TESTBED_LAB_PROJECT": lab.project,
        "TESTBED_BROKER": f"mqtts://{lab.address}:{lab.broker_port}",
        "TESTBED_REGISTRY": f"https://{lab.address}:{lab.registry_port}",
        "TESTBED_CA": "/secrets/authority.pem",
        "TESTBED_CREDENTIALS": "/secrets/credentials.json",
        "TESTBED_STORE": "/store",
        "TESTBED_IMAGE": image,
        "LANG": "C.UTF-8",
    }
    service = "edge-testbed-agent.service"
    name, source = ("compose.yaml", "lab-node.yaml") if host.runtime == "docker" else (service, service)
    return {
        ".env": "".join(f"{key}={value}\n" for key, value in variables.items()),
        "credentials.json": json.dumps({"format": CREDENTIALS_FORMAT, **login}),
        "authority.pem": credentials.tls.authority,
        name: (compose.sources()["compose"] / source).read_text(),
    }


def _archive(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            entry, content = tarfile.TarInfo(name), text.encode()
            entry.size, entry.mode = len(content), 0o600
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
