from testbed import simulate
from tests.controller.policies.held import node, scenario, task

TASKS = [
    task("done", 1, 1, 2),
    task("running", 1, 1, 99),
    task("waiting", 1, 2, 1, 7),
    task("too large", 9, 1),
    task("to come", 1, 1, 1, 10),
]


def test_unfinished_tasks_count_at_their_age():
    summary = simulate(scenario([node("n", 1, 9)], TASKS, horizon=10), "first-fit").summary
    assert summary["act"] == 2
    assert summary["mean_completion"] == (2 + 10 + 3) / 3
    assert summary["type_mean_completion"] == ((2 + 10) / 2 + 3) / 2
    assert summary["hosting_ratio"] == 2 / 4


def test_they_need_a_horizon():
    assert "hosting_ratio" not in simulate(scenario([node("n", 1, 9)], TASKS), "first-fit").summary
