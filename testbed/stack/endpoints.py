"""How a controller reaches a stack."""

import http.client
import json
import os
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from node_agent.mqtt import CREDENTIALS_FORMAT, Broker
from workloads.errors import PlatformError

START_SECONDS = 60
# An MQTT 3.1.1 CONNECT with no client id or user. A broker answers it, if only to refuse.
ANONYMOUS_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"


@dataclass(frozen=True)
class Endpoints:
    """The broker and the registry that takes pushes, as URLs, with the controller's credentials.

    `identity` names the machine under the stack. Timings hold only for the identity they were taken on.
    """

    broker: str
    username: str
    password: str = field(repr=False)
    registry: str
    registry_username: str
    registry_password: str = field(repr=False)
    identity: str


def broker_of(endpoints: Endpoints) -> Broker:
    return Broker(endpoints.broker, endpoints.username, endpoints.password)


def from_secrets(broker: str, registry: str, read: Callable[[str], str]) -> Endpoints:
    """`read` gives the text of a named file in the controller's volume of secrets."""
    stored = json.loads(read("credentials.json"))
    if stored.get("format") != CREDENTIALS_FORMAT:
        raise PlatformError(
            f"The stack's credentials are not of format {CREDENTIALS_FORMAT}. Run `testbed down` and retry."
        )
    username, password = stored["username"], stored["password"]
    return Endpoints(broker, username, password, registry, username, password, read("identity"))


def from_environment() -> Endpoints | None:
    """The endpoints inside the stack's own controller container, and None anywhere else."""
    registry = os.environ.get("TESTBED_PUSH_REGISTRY")
    if not registry:
        return None
    secrets = Path(os.environ["TESTBED_CREDENTIALS"]).parent
    return from_secrets(os.environ["TESTBED_BROKER"], registry, lambda name: (secrets / name).read_text())


def wait_until_answering(endpoints: Endpoints, check_alive: Callable[[], object] = lambda: None) -> None:
    """A published port accepts connections before its server does, so each is asked in its protocol."""
    deadline = time.monotonic() + START_SECONDS
    for url, answers in ((endpoints.broker, _broker_answers), (endpoints.registry, _registry_answers)):
        while not answers(url):
            check_alive()
            if time.monotonic() > deadline:
                raise PlatformError(
                    f"{url} did not answer within {START_SECONDS} s. The Docker engine must be on this "
                    "machine; if it is, run `testbed down` and try again."
                )
            time.sleep(0.05)


def _broker_answers(url: str) -> bool:
    address = urlsplit(url)
    with suppress(OSError), socket.create_connection((address.hostname, address.port or 1883), 2) as broker:
        broker.sendall(ANONYMOUS_CONNECT)
        return bool(broker.recv(4))
    return False


def _registry_answers(url: str) -> bool:
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=2)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", "/v2/")
        return connection.getresponse().status < 500
    return False
