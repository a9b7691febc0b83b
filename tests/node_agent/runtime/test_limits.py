import pytest

from node_agent.runtime import LEAST_CPU, least_burn_seconds
from node_agent.runtime.limits import node_period, task_period


@pytest.mark.parametrize(("cpu", "seconds"), [(4, 0.2), (0.1, 0.2), (0.05, 0.4), (0.01, 2), (0.001, 20)])
def test_least_burn(cpu, seconds):
    assert least_burn_seconds(cpu) == pytest.approx(seconds)


@pytest.mark.parametrize("period", [task_period, node_period])
@pytest.mark.parametrize("cpu", [LEAST_CPU, 0.003, 0.07, 1, 64])
def test_periods_are_within_the_kernels_bounds(period, cpu):
    assert 0.001 <= period(cpu) <= 1
    assert round(cpu * period(cpu) * 1e6) >= 1000
