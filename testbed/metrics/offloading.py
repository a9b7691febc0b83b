"""GRU-SAC's metrics, for scenarios with deadlines and no services. Energy is modelled, never measured."""

from math import fsum, isnan

from testbed.metrics.completion import mean
from testbed.outcomes import Outcomes
from workloads.model import Node, Task
from workloads.scenario import Scenario


def applies(scenario: Scenario) -> bool:
    has_deadlines = any(task.deadline is not None for task in scenario.tasks)
    return has_deadlines and not any(node.services for node in scenario.nodes)


def energy(scenario: Scenario, task: Task, node: Node) -> float:
    """Joules. A task that shares a processor or a channel takes longer, at that share of the power."""
    work = task.cpu * task.duration if task.work is None else task.work
    rate = scenario.radio.rate(task, node, 1) if scenario.radio else node.bandwidth
    return node.compute_power * work / node.cpu + node.transfer_power * task.input / rate


def reward(scenario: Scenario, task: Task, seconds: float, joules: float) -> float:
    """α(l − T) − E. With no deadline, l is 0."""
    return scenario.time_weight * ((task.deadline or 0.0) - seconds) - joules


def seconds_taken(outcomes: Outcomes, at: int) -> float:
    """From a task's arrival to its end; or to the end of the run, so that dropping a task never pays."""
    end = outcomes.end[at] if outcomes.status[at] == "done" else outcomes.last_time
    return max(0.0, end - outcomes.scenario.tasks[at].arrival)


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    scenario = outcomes.scenario
    if not applies(scenario):
        return {}
    nodes = {node.name: node for node in scenario.nodes}
    rewards, times, energies, waits, on_time = [], [], [], [], []
    for at, task in enumerate(scenario.tasks):
        status, node, seconds = outcomes.status[at], outcomes.node[at], seconds_taken(outcomes, at)
        if status == "unfinished" and task.arrival > outcomes.last_time:
            continue
        if task.deadline is not None:
            on_time.append(status == "done" and seconds <= task.deadline + 1e-9)
        if status == "rejected":
            continue
        joules = energy(scenario, task, nodes[node]) if node else 0.0
        rewards.append(reward(scenario, task, seconds, joules))
        times.append(seconds)
        energies.append(joules)
        # Its own pull, or one that it joined or queued behind: all that is not its input.
        if not isnan(wait := outcomes.start[at] - outcomes.admitted[at] - outcomes.input_seconds[at]):
            waits.append(max(0.0, wait))
    return {
        "reward": mean(rewards),
        "total_time": fsum(times),
        "modelled_energy": fsum(energies),
        "download_time": fsum(waits),
        "on_time": mean(on_time),
        "deferrals": outcomes.deferrals,
    }
