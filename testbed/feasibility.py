"""What a scenario asks of the kernel, checked before anything starts."""

import math

from controller.dispatcher import Dispatcher
from controller.real.links import real_link
from controller.self_scheduling import SelfScheduling
from controller.strategy import Strategy
from node_agent.runtime.limits import LEAST_CPU, least_burn_seconds
from registry.tc import check_rate
from workloads import faults
from workloads.errors import InputError
from workloads.scenario import Scenario


def check_feasible(scenario: Scenario, strategy: Strategy) -> None:
    """Refuses a scale at which quotas or links cannot be enforced, and an illegal first plan."""
    scale = scenario.scale
    for node in scenario.nodes:
        try:
            real_link(node, scale)
        except InputError as error:
            raise InputError(f'node "{node.name}": {error}') from None
    check_rate(scenario.uplink and scale.rate(scenario.uplink))
    burning = [task for task in scenario.tasks if task.work and task.cpu and scenario.cpu_sharing == "quota"]
    if burning:
        least = min(burning, key=lambda task: task.cpu)
        if least.cpu * scale.cpu < LEAST_CPU:
            raise InputError(
                f'task "{least.name}" would get {least.cpu * scale.cpu:g} real cores, below the kernel\'s '
                f"least of {LEAST_CPU:g}; set scale.cpu to {_round_up(LEAST_CPU / least.cpu):g} or more"
            )
        shortest = max(burning, key=lambda task: least_burn_seconds(task.cpu * scale.cpu) / task.duration)
        needed = least_burn_seconds(shortest.cpu * scale.cpu)
        if shortest.duration * scale.time < needed * (1 - 1e-9):
            raise InputError(
                f'task "{shortest.name}" would burn for {shortest.duration * scale.time:.3g} real seconds, '
                f"and its CPU quota needs {needed:.3g} to hold; set scale.time to "
                f"{_round_up(needed / shortest.duration):g} or more"
            )
    for fault in scenario.faults:
        if fault.kind == faults.BANDWIDTH:
            check_rate(scale.rate(fault.value))
    if isinstance(strategy.policy, SelfScheduling):
        strategy.policy.charter(scenario)
        return
    rehearsal = Dispatcher(scenario, strategy, [])
    if request := rehearsal.request(rehearsal.next_time):
        rehearsal.decide(request)


def _round_up(value: float) -> float:
    """To two significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / step - 1e-9) * step
