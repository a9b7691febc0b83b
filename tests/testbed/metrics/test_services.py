import pytest

from controller.utility import job_utility, request_utility
from testbed import simulate
from testbed.metrics.services import cost_rate, critical_path
from tests.controller.policies.held import GB, IMAGE, node, request, scenario, task
from workloads.model import Service

SERVICE = Service("s", IMAGE, 1, GB, 3)


def scores(tasks, **more):
    summary = simulate(scenario([node("n", 9, 9, services=(SERVICE,))], tasks, **more), "first-fit").summary
    return summary["utility"], summary["cost"], summary["reward"]


def test_utilities():
    assert [request_utility(latency, 3) for latency in (3, 3.2, 6, 6.2)] == [2, 1, 1, -1]
    assert request_utility(4.4 - 1.4, 3) == 2
    assert [job_utility(latency) for latency in (300, 300.2)] == [300, 0]


def test_worked_cost():
    assert cost_rate(0.5, True) + cost_rate(2, True) + cost_rate(50, False) == pytest.approx(0.5175)


DIAMOND = [
    task("a", 1, 1, 10, job="j"),
    task("b", 1, 1, 30, job="j", after=("a",)),
    task("c", 1, 1, 5, job="j", after=("a",)),
    task("d", 1, 1, 10, job="j", after=("b", "c")),
]


def test_a_run_adds_up_its_requests_and_jobs():
    assert critical_path(DIAMOND) == 50
    cost = 0.5 * 3 / 600 + 4 * 1.25 / 600 + 50 * 0.51
    tasks = [request("quick", SERVICE, 0.5), request("slow", SERVICE, 4), *DIAMOND]
    assert scores(tasks) == pytest.approx((303, cost, 303 - cost))


def test_unfinished_work_earns_least_and_costs_until_the_end():
    tasks = [request("cut", SERVICE, 2, 19), request("to come", SERVICE, 1, 21), *DIAMOND]
    assert scores(tasks, horizon=20)[:2] == pytest.approx((-1, 1.5 / 600 + 20 * 0.51))


def test_a_task_outside_any_job_is_a_job_and_may_take_no_time():
    assert scores([task("a", 1, 1, 301), task("b", 1, 1, 0)])[:2] == pytest.approx((300, 151))


def test_no_services_no_utility():
    assert "utility" not in simulate(scenario([node("n", 1, 1)], DIAMOND), "first-fit").summary
