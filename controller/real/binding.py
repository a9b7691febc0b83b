"""Which host plays which node, given the hosts and the labels that the nodes ask for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from workloads.errors import closest
from workloads.model import Node

_LISTED = 8


class Unbound(Exception):
    """These hosts cannot play these nodes. The message says why."""


def bind(nodes: Sequence[Node], hosts: Mapping[str, Collection[str]]) -> list[str]:
    """A different host for each node, if there is any way. `hosts` has each one's labels."""
    choosy = [node for node in nodes if node.host or node.labels]
    chosen = dict(zip(choosy, _match(choosy, hosts), strict=True)) if choosy else {}
    if len(hosts) < len(nodes):
        raise Unbound(f"the scenario has {len(nodes)} nodes, and there are hosts for {len(hosts)}")
    rest = iter(sorted(hosts.keys() - chosen.values()))
    return [chosen[node] if node in chosen else next(rest) for node in nodes]


def _match(nodes: Sequence[Node], hosts: Mapping[str, Collection[str]]) -> list[str]:
    """Taking the first host that suits could use up the only one that suits a later node."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    names = sorted(hosts)

    @cache
    def suits(host: str | None, labels: tuple[str, ...]) -> list[bool]:
        return [host in (None, name) and all(label in hosts[name] for label in labels) for name in names]

    table = [suits(node.host, node.labels) for node in nodes]
    for node, row in zip(nodes, table, strict=True):
        if not any(row):
            raise Unbound(f'node "{node.name}" {_lack(node, hosts)}')
    columns = maximum_bipartite_matching(csr_array(table), perm_type="column")
    for node, row, column in zip(nodes, table, columns, strict=True):
        if column < 0:
            suitable = _listing(name for name, suited in zip(names, row, strict=True) if suited)
            raise Unbound(f'node "{node.name}" can be played only by {suitable}, which other nodes need')
    return [names[column] for column in columns]


def _lack(node: Node, hosts: Mapping[str, Collection[str]]) -> str:
    if node.host and node.host not in hosts:
        return f'needs host "{node.host}"{closest(node.host, hosts)}, and the hosts are {_listing(hosts)}'
    if node.host:
        return f'needs the labels {_listing(node.labels)}, and "{node.host}" has {_listing(hosts[node.host])}'
    known = {label for labels in hosts.values() for label in labels}
    return f"needs one host with the labels {_listing(node.labels)}; the hosts' labels are {_listing(known)}"


def _listing(words: Iterable[str]) -> str:
    ordered = sorted(words)
    return ", ".join(ordered[:_LISTED]) + ", …" * (len(ordered) > _LISTED) or "none"
