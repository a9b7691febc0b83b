"""The scenarios of CloudFIT's experiments, and what is read from their events."""

from dataclasses import replace

import pandas as pd

from node_agent import events
from node_agent.load_average import LoadAverage
from testbed.result import Result
from testbed.scenario_file import load_scenario
from workloads import faults
from workloads.faults import Fault
from workloads.model import Image, Node, Task
from workloads.scenario import Scale, Scenario
from workloads.sharing import DataObject, Sharing

MB = 10**6
PLACES = {"same node": "client", "LAN": "neighbour", "cloud": "cloud"}
LAN_RATE = 12.5 * MB
CLOUD_RATE, CLOUD_LATENCY = 5.0 * MB, 0.05
"""Ours: the link to the cloud."""

_IMAGE = Image.of("app", [("app", MB)])
_NODE = Node("n", 1, 1000 * MB, 1000 * MB, LAN_RATE, warm=(_IMAGE,))


def loaded(cores: float) -> Scenario:
    return load_scenario("cloudfit", settings={"faults.0.cpu": cores})


def _two_nodes(name: str, tasks: int, *happenings: Fault) -> Scenario:
    nodes = [replace(_NODE, name=f"n{number}") for number in (1, 2)]
    work = [Task(f"t{number + 1}", _IMAGE, 0, 10, 1, 64 * MB, work=10) for number in range(tasks)]
    scale = Scale(size=0.1, time=0.1, cpu=0.1)
    return Scenario(name, 1, nodes, {_IMAGE.name: _IMAGE}, work, scale=scale, faults=happenings)


def partition(cut: bool) -> Scenario:
    """Four tasks of 10 s. The second node may be cut off until both must have finished."""
    happenings = (Fault(0, faults.PARTITION, "n2"), Fault(60, faults.HEAL, "n2")) if cut else ()
    return _two_nodes("partition", 4, *happenings)


def straggler() -> Scenario:
    """Two tasks, which take 10 s on one node and 100 s on the other."""
    return _two_nodes("straggler", 2, Fault(0, faults.LOAD, "n2", 9))


def storage(repeats: dict[int, int], latency: bool) -> Scenario:
    """The client writes, then reads, one object at a time. `repeats` are by size. It is not scaled."""
    nodes = [replace(_NODE, name=name) for name in PLACES.values()]
    nodes[-1] = replace(nodes[-1], bandwidth=CLOUD_RATE, latency=CLOUD_LATENCY if latency else 0)
    objects = {
        f"{node}-{size}-{number}": DataObject(size, node)
        for node in PLACES.values()
        for size, count in repeats.items()
        for number in range(count)
    }
    tasks, errand = [], Task("", _IMAGE, 0, 0, 1, 64 * MB, node="client")
    for name in objects:
        tasks.append(replace(errand, name=f"write-{name}", writes=(name,)))
        tasks.append(replace(errand, name=f"read-{name}", reads=(name,), after=(f"write-{name}",)))
    sharing = Sharing({node: (node,) for node in PLACES.values()}, {}, objects, replicas=1)
    return Scenario("storage", 1, nodes, {_IMAGE.name: _IMAGE}, tasks, sharing=sharing)


def load_averages(result: Result) -> pd.DataFrame:
    """Each node's load average at each sample, as its agent computes it."""
    loads = {node.name: LoadAverage() for node in result.scenario.nodes}
    held: dict[tuple[str, str | None], float] = {}
    rows = []
    for time, kind, node, task, _, detail in sorted(events.read(result.log), key=lambda event: event[0]):
        for name, load in loads.items():
            while (moment := load.next_sample) <= time:
                rows.append((name, moment, load.at(moment)))
        if kind == events.DISPATCH:
            cores = detail
        elif kind == events.FAULT and detail["kind"] == faults.LOAD:
            cores = detail["value"]
        elif kind in (events.END, events.LOST):
            cores = 0.0
        else:
            continue
        loads[node].change(time, cores - held.get((node, task), 0.0))
        held[node, task] = cores
    return pd.DataFrame(rows, columns=["Node", "Time (s)", "Load average"])
