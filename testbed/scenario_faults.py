"""The `faults` of a scenario file: written out one by one, or read from a table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.scenario_schema import FaultSection
from testbed.yaml_file import Document
from workloads import faults as f
from workloads import units
from workloads.errors import InputError, closest
from workloads.faults import Fault
from workloads.limits import MAX_FAULTS
from workloads.model import Node
from workloads.tables import Column, Table, write_table

Groups = Mapping[str, Sequence[int]]
"""The indices that each name of a node or a group stands for."""

_COLUMNS = {
    "at": Column(units.seconds, filled=True),
    "kind": Column(),
    "node": Column(),
    "bandwidth": Column(units.rate),
    "cpu": Column(units.cores),
}
_VALUES = {f.BANDWIDTH: "bandwidth", f.LOAD: "cpu"}
_UNDOING = {f.CRASH: f.RESTART, f.PARTITION: f.HEAL, f.REGISTRY_DOWN: f.REGISTRY_UP}
_UP, _CRASHED, _CUT, _AWAY = "up", "crashed", "partitioned", "down"
_CHANGES = {
    f.CRASH: (_UP, _CRASHED),
    f.RESTART: (_CRASHED, _UP),
    f.PARTITION: (_UP, _CUT),
    f.HEAL: (_CUT, _UP),
    f.REGISTRY_DOWN: (_UP, _AWAY),
    f.REGISTRY_UP: (_AWAY, _UP),
}


def read_faults(
    document: Document, sections: Sequence[FaultSection], nodes: Sequence[Node], groups: Groups, folder: Path
) -> tuple[Fault, ...]:
    """A fault for each node that a section names, in order of time."""
    found: list[tuple[Fault, int, bool]] = []
    for place, section in enumerate(sections):
        with document.at("faults", place):
            for fault, undoes in _section(section, nodes, groups, folder):
                found.append((fault, place, undoes))
                if len(found) > MAX_FAULTS:
                    raise InputError(f"more than {MAX_FAULTS:,} faults, which is the limit")
    # What ends at the moment when the next begins, ends first.
    found.sort(key=lambda entry: (entry[0].at, not entry[2]))
    faults: list[Fault] = []
    states: dict[str | None, tuple[str, int]] = {}
    for fault, place, _ in found:
        with document.at("faults", place):
            faults += _in_turn(fault, place, states)
    for node, (state, place) in states.items():
        if state in (_CUT, _AWAY):
            cause = f'node "{node}" is never healed' if node else "the registry never comes back"
            remedy = "; to lose a node for good, crash it" if node else ""
            raise document.error(("faults", place), f"{cause}; give a duration{remedy}")
    return tuple(faults)


def _section(
    section: FaultSection, nodes: Sequence[Node], groups: Groups, folder: Path
) -> Iterator[tuple[Fault, bool]]:
    given = {key: value for key, value in dict(section).items() if value is not None}
    if section.file is None:
        yield from _row(given, nodes, groups)
        return
    if section.at is not None or section.duration is not None:
        raise InputError("a file has its own times; leave out at and duration")
    table = Table(folder / section.file, _COLUMNS, max_rows=MAX_FAULTS, strict=True)
    for row in table:
        try:
            yield from _row(given | row, nodes, groups)
        except InputError as error:
            raise table.error(str(error)) from None


def _row(row: Mapping[str, Any], nodes: Sequence[Node], groups: Groups) -> Iterator[tuple[Fault, bool]]:
    """Each fault, and whether it is the end of one with a duration."""
    kind = row.get("kind", "").lower()
    if kind not in f.KINDS:
        cause = f'there is no kind "{kind}"{closest(kind, f.KINDS)}' if kind else "kind is missing"
        raise InputError(f"{cause}; choose from {', '.join(f.KINDS)}")
    of_a_node = kind not in (f.REGISTRY_DOWN, f.REGISTRY_UP)
    wanted = {"at": True, "node": of_a_node} | {key: kind == own for own, key in _VALUES.items()}
    for key, needed in wanted.items():
        if needed != (key in row):
            raise InputError(f"a {kind} fault {'needs' if needed else 'takes no'} {key}")
    if row.get("bandwidth") == 0:
        raise InputError("a bandwidth must be above zero; to cut a link, partition its node")
    if "duration" in row and kind not in (*_VALUES, *_UNDOING):
        raise InputError(f"a {kind} fault takes no duration")
    if of_a_node and row["node"] not in groups:
        raise InputError(f'there is no node "{row["node"]}"{closest(row["node"], groups)}')
    for node in [nodes[index] for index in groups[row["node"]]] if of_a_node else [None]:
        if node and kind == f.BANDWIDTH and not node.shaped:
            raise InputError(f'the link of node "{node.name}" is not shaped, so its bandwidth cannot change')
        name = node.name if node else None
        yield Fault(row["at"], kind, name, row.get(_VALUES.get(kind, ""), 0.0)), False
        if "duration" in row:
            value = node.bandwidth if node and kind == f.BANDWIDTH else 0.0
            yield Fault(row["at"] + row["duration"], _UNDOING.get(kind, kind), name, value), True


def _in_turn(fault: Fault, place: int, states: dict[str | None, tuple[str, int]]) -> list[Fault]:
    """Checks the fault against the state of its node. A node that restarts while it is up crashes first."""
    if fault.kind in _VALUES:
        return [fault]
    who, state = f'node "{fault.node}"' if fault.node else "the registry", states.get(fault.node, (_UP,))[0]
    if fault.kind == f.JOIN:
        if fault.node in states:
            raise InputError(f"{who} joins at {fault.at:g} s, but was there before; use restart")
        states[fault.node] = _UP, place
        return [fault]
    before, after = _CHANGES[fault.kind]
    states[fault.node] = after, place
    if fault.kind == f.RESTART and state == _UP:
        return [fault._replace(kind=f.CRASH), fault]
    if state != before:
        raise InputError(f"{fault.kind} at {fault.at:g} s: {who} is {state} then, and must be {before}")
    return [fault]


def write_faults(path: Path, faults: Sequence[Fault]) -> None:
    rows = (
        (at, kind, node, f"{value!r} B/s" if kind == f.BANDWIDTH else None, value if kind == f.LOAD else None)
        for at, kind, node, value in faults
    )
    write_table(path, list(_COLUMNS), rows)
