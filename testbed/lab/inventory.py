"""The inventory: the one file that describes a lab."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import AddressValueError, IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from controller.real.binding import Unbound, bind
from registry.shaping import MAX_NODES
from testbed.scenario_schema import Name
from testbed.yaml_file import Document, Key
from workloads.errors import InputError, closest
from workloads.model import Node
from workloads.sources import Settings

VARIABLE = "TESTBED_LAB"


def _like(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f'"{text}" will not do: {rule}')
        return text.strip()

    return AfterValidator(check)


def _lab_address(text: str) -> str:
    try:
        address = IPv4Address(text.strip())
    except AddressValueError:
        address = IPv4Address(0)
    if address.is_unspecified or address.is_loopback or address.is_multicast:
        raise ValueError(f'"{text}" will not do: give the IPv4 address at which the hosts reach this machine')
    return str(address)


# These become parts of topics, access lists and `ssh` arguments, where other characters have meanings.
Word = Annotated[
    Name, _like(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", 'use up to 63 letters, digits, "-", "_" and "."')
]
Destination = Annotated[
    Name,
    _like(
        r"[A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*(:[0-9A-Fa-f]*){2,7}",
        "give a host name or an IP address alone; `user` and `port` have keys of their own",
    ),
]
User = Annotated[Name, _like(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*", 'use letters, digits, "-", "_", "." and "@"')]
Port = Annotated[int, Field(gt=0, lt=65536)]
Runtime = Literal["systemd", "docker"]


def _listed(labels: object) -> object:
    return [] if labels is None else labels.replace(",", " ").split() if isinstance(labels, str) else labels


class Login(Settings):
    """What a host may set for itself, or the lab for all. `ssh`'s own configuration supplies the rest."""

    user: User | None = None
    port: Port | None = None
    key: Name | None = None
    known_hosts: Name | None = None
    runtime: Runtime = "systemd"


class HostSection(Login):
    name: Word
    address: Destination | None = None
    labels: Annotated[list[Word], BeforeValidator(_listed)] = Field(default_factory=list)


class InventoryFile(Login):
    format: Literal[1] = 1
    name: Name | None = None
    address: Annotated[Name, AfterValidator(_lab_address)]
    broker_port: Port = 8883
    registry_port: Port = 5443
    hosts: list[Any] = Field(min_length=1, max_length=MAX_NODES)


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    labels: tuple[str, ...] = ()
    user: str | None = None
    port: int | None = None
    key: Path | None = None
    known_hosts: Path | None = None
    runtime: Runtime = "systemd"


@dataclass(frozen=True)
class Inventory:
    path: Path
    name: str
    address: str
    """Of the controlling machine, as the hosts reach it."""
    broker_port: int
    registry_port: int
    hosts: tuple[Host, ...]

    @property
    def project(self) -> str:
        """The Compose project of the lab's servers."""
        # Punycode keeps names in any script apart.
        words = re.findall("[a-z0-9]+", self.name.lower().encode("punycode").decode())
        return "-".join(["edge-testbed-lab", *words])

    @property
    def private(self) -> Path:
        """The folder of the lab's credentials and measurements."""
        return self.path.with_suffix(".private")

    def select(self, names: list[str] | None) -> list[Host]:
        """These hosts, or all."""
        hosts = {host.name: host for host in self.hosts}
        for name in names or ():
            if name not in hosts:
                raise InputError(f'{self.path.name} has no host "{name}"{closest(name, hosts)}')
        return [host for host in self.hosts if not names or host.name in names]


def chosen_lab() -> Inventory | None:
    """The lab that real runs go to. With none, they go to the stack on this machine."""
    path = os.environ.get(VARIABLE)
    return read_inventory(Path(path)) if path else None


def check_hosts(nodes: Sequence[Node], lab: Inventory | None) -> None:
    """Refuses at once the nodes for which no agent could ever turn up."""
    if lab:
        try:
            bind(nodes, {host.name: host.labels for host in lab.hosts})
        except Unbound as why:
            raise InputError(f"{lab.path.name} cannot hold this scenario: {why}") from None
    elif node := next((node for node in nodes if node.host or node.labels), None):
        raise InputError(
            f'node "{node.name}" asks for a host or for labels, which only a lab has; '
            "run `testbed --lab INVENTORY ...`, or take `hosts` and `labels` out of the scenario"
        )


def read_inventory(path: Path) -> Inventory:
    document, path = Document.read(path), path.absolute()
    file = document.validate(InventoryFile, document.data)
    if file.broker_port == file.registry_port:
        raise document.error(("registry_port",), "the broker has this port already")
    hosts = tuple(_host(document, file, index, path.parent) for index in range(len(file.hosts)))
    for noun, values in (
        ("are called", [host.name.lower() for host in hosts]),
        ("are at", [f"{host.address}{f' port {host.port}' if host.port else ''}" for host in hosts]),
    ):
        value, count = Counter(values).most_common(1)[0]
        if count > 1:
            raise document.error(("hosts", values.index(value)), f'{count} hosts {noun} "{value}"')
    return Inventory(path, file.name or path.stem, file.address, file.broker_port, file.registry_port, hosts)


def _host(document: Document, file: InventoryFile, index: int, folder: Path) -> Host:
    data = file.hosts[index]
    section = document.validate(
        HostSection, {"name": data} if isinstance(data, str) else data, "hosts", index
    )
    login = {}
    for name in Login.model_fields:
        own = name in section.model_fields_set
        value = getattr(section if own else file, name)
        if value and name in ("key", "known_hosts"):
            value = _file(document, ("hosts", index, name) if own else (name,), folder, value)
        login[name] = value
    return Host(section.name, section.address or section.name, tuple(section.labels), **login)


def _file(document: Document, key: Key, folder: Path, text: str) -> Path:
    path = folder / os.path.expanduser(text)
    if found := re.search(r'[%"\\\x00-\x1f]|\$\{', str(path)):
        raise document.error(key, f"ssh would interpret the {found[0]!r} in {path}; move or rename the file")
    return path
