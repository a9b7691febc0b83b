"""Nodes that take their size from the hardware: `cpu: host`, `memory: host` and `bandwidth: measured`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from controller.real.binding import Unbound, bind
from controller.real.pool import agents_of, survey
from node_agent.messages import Status
from testbed import stack
from testbed.lab.credentials import write_private
from testbed.lab.inventory import Inventory, check_hosts, chosen_lab
from testbed.probes import link_rates
from testbed.progress import Meter
from testbed.result import read_json
from testbed.scenario_schema import FROM_HOST
from workloads.errors import InputError, PlatformError
from workloads.model import Node
from workloads.scenario import Scale

ANSWER_SECONDS = 30
LINKS_FILE, LINKS_FORMAT = "links.json", 1
FRESH_SECONDS = 3600
"""A measured link is reused for this long, so that a simulation, a run and a sweep agree on it."""

_rates: dict[tuple[str, str | None], float] = {}
"""By stack and host. Within one process a link is measured once."""


class _Measurement(msgspec.Struct):
    bytes_per_second: float
    taken_at: float


def size_from_hosts(nodes: Sequence[Node], scale: Scale) -> list[Node]:
    """Binds each node that asks to its host, and gives it the values that `scale` turns into the host's."""
    lab = chosen_lab()
    check_hosts(nodes, lab)
    endpoints = stack.ensure(len(nodes), progress=Meter().say)
    # A laptop's replicas are all alike, so any one answers for all and none is bound.
    wanted = nodes if lab else nodes[:1]
    members = survey(stack.broker_of(endpoints), lambda found: bool(_hosts(wanted, found)), ANSWER_SECONDS)
    if not (hosts := _hosts(wanted, members)):
        remedy = "`testbed lab status` shows why" if lab else "run `testbed doctor`"
        raise PlatformError(f"The nodes take their size from hosts, and too few of those answered; {remedy}.")
    sized = []
    for node, host in zip(nodes, hosts if lab else hosts * len(nodes), strict=True):
        size = agents_of(members)[host].context
        if FROM_HOST in (node.cpu, node.memory, node.bandwidth):
            node = replace(
                node,
                host=host if lab else None,
                cpu=size["host_cores"] / scale.cpu if node.cpu == FROM_HOST else node.cpu,
                memory=int(size["host_memory"] / scale.memory) if node.memory == FROM_HOST else node.memory,
            )
        sized.append(node)
    _measure({node.host for node in sized if node.bandwidth == FROM_HOST}, endpoints.identity, lab)
    return [
        replace(node, bandwidth=_rates[endpoints.identity, node.host] / scale.rate(1))
        if node.bandwidth == FROM_HOST
        else node
        for node in sized
    ]


def _hosts(nodes: Sequence[Node], members: Mapping[str, Status]) -> list[str]:
    """A host for each node, or none at all."""
    try:
        return bind(nodes, {name: agent.labels for name, agent in agents_of(members).items()})
    except Unbound:
        return []


def _measure(hosts: set[str | None], identity: str, lab: Inventory | None) -> None:
    stored = _stored(lab) if lab and hosts else {}
    for name, known in stored.items():
        _rates.setdefault((identity, name), known.bytes_per_second)
    if missing := sorted((host for host in hosts if (identity, host) not in _rates), key=str):
        Meter().say(f"Measuring the link of {', '.join(host or 'a node' for host in missing)}")
        for host, rate in zip(missing, link_rates(missing), strict=True):
            _rates[identity, host] = rate
            stored[str(host)] = _Measurement(rate, time.time())
        if lab:
            write_private(lab, LINKS_FILE, msgspec.json.encode({"format": LINKS_FORMAT, "hosts": stored}))


def _stored(lab: Inventory) -> dict[str, _Measurement]:
    path = lab.private / LINKS_FILE
    if not path.exists():
        return {}
    try:
        hosts = read_json(path, "a lab's measured links", LINKS_FORMAT).get("hosts")
        stored = msgspec.convert(hosts, dict[str, _Measurement])
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged ({error}); delete it") from None
    return {
        host: known for host, known in stored.items() if 0 <= time.time() - known.taken_at < FRESH_SECONDS
    }
