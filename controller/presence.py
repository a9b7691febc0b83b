"""What the controller keeps under any policy: which nodes are there, and how many tasks have an outcome."""

from dataclasses import replace

from controller.cluster import Cluster, NodeView
from node_agent import events
from node_agent.machine import Behaviour, starting_layers
from workloads import faults
from workloads.faults import Fault
from workloads.model import Task
from workloads.scenario import Scenario


class Presence:
    """The base of the dispatcher, and of the recorder that takes its place where nodes decide."""

    def __init__(self, scenario: Scenario, behaviour: Behaviour, log: events.Log) -> None:
        self.cluster = Cluster(scenario, behaviour, log)
        self.plan_seconds = 0.0
        """Wall-clock time that decisions have taken."""
        self.finished = 0
        """Tasks that have their outcome."""
        self._scenario, self._log = scenario, log
        self._expected: dict[NodeView, None] = {}

    def note(self, now: float, step: Fault) -> None:
        """Records a step of the timetable. The caller says when its node is `lost` or `back`."""
        self._log += (now, events.FAULT, step.node, None, 0, {"kind": step.kind, "value": step.value})
        if step.kind == faults.BANDWIDTH and step.node:
            node = self.cluster.node(step.node)
            node._node = replace(node._node, bandwidth=step.value)

    def lost(self, now: float, index: int, expected: bool = False) -> None:
        """The node is gone, with all that it held. If it is `expected` back, tasks may wait for it."""
        node = self.cluster._nodes[index]
        self._log += (now, events.DOWN, node.name, None, 0, None)
        for task in node.tasks:
            self._log += (now, events.LOST, node.name, task.name, task.attempt, None)
        self.cluster._set_up(node, False)
        if expected:
            self._expected[node] = None

    def back(self, now: float, index: int) -> None:
        """A node that was lost is there again, as it was when the run began."""
        node = self.cluster._nodes[index]
        self.cluster._set_up(node, True)
        self._expected.pop(node, None)
        self._log += (now, events.UP, node.name, None, 0, None)
        if layers := starting_layers(node.spec, self.cluster.behaviour, self._scenario.images):
            self._log += (now, events.WARM, node.name, None, 0, tuple(layers))

    def given_up(self, now: float, index: int) -> None:
        """A lost node is no longer expected."""
        self._expected.pop(self.cluster._nodes[index], None)

    def stop(self, now: float, why: str | None = None) -> None:
        """Records the end of the run."""
        self._log += (now, events.STOP, None, None, 0, why)

    def _reject(self, now: float, task: Task, reason: str) -> None:
        self.finished += 1
        self._log += (now, events.REJECT, None, task.name, task.attempt, reason)

    def _why_no_host(self, task: Task) -> str:
        nodes = [self.cluster.node(task.node)] if task.node else self.cluster.nodes
        reasons = dict.fromkeys(obstacle(task, node) for node in nodes)
        return f"it fits no node: {'; '.join(list(reasons)[:3])}"


def obstacle(task: Task, view: NodeView) -> str:
    """Why the node cannot run the task."""
    node, empty = view.spec, view._empty
    cpu, memory = empty.demand(task)
    if task.node not in (None, node.name):
        return f'it is pinned to "{task.node}"'
    if not view.up:
        return "the node is down"
    if task.service and task.service not in node.services:
        return f'the node has no service "{task.service.name}"'
    if cpu > empty.cpu:
        return f"it needs {cpu:g} cores of {empty.cpu:g}"
    if memory > empty.memory:
        return f"it needs {memory / 1e6:g} MB of memory of {empty.memory / 1e6:g}"
    for name, amount in task.resources:
        if amount > node.resources.get(name, 0):
            return f"it needs {amount:g} {name} of {node.resources.get(name, 0):g}"
    beside = " beside the services' images" if node.services else ""
    return f"its image needs {task.image.size / 1e6:g} MB{beside} in a cache of {node.cache / 1e6:g}"
