"""GRU-SAC's model, on values worked out by hand from the paper's equations."""

from dataclasses import replace

import pytest

from testbed import Image, Node, Scenario, Task, simulate
from workloads.model import Service
from workloads.scenario import Radio

WARM, COLD = Image.of("warm", [("w", 1)]), Image.of("cold", [("c", 8)])
NODE = Node("n", 400, 100, 100, 4, warm=(WARM,), compute_power=8, transfer_power=1)


def request(name, arrival, work, image=WARM, **more):
    return Task(name, image, arrival, work, 0, 1, work=work, **{"deadline": 5} | more)


def run(tasks, node=NODE, **settings):
    settings = {"slot": 1, "cpu_sharing": "split", "radio": Radio(3)} | settings
    return simulate(Scenario("s", 1, [node], {"warm": WARM, "cold": COLD}, tasks, **settings), "greedy")


@pytest.mark.parametrize("alpha", [1, 2])
def test_time_energy_and_reward_of_a_request(alpha):
    """The first slot leaves F′ = 200 of 400. Then U = 2 requests each take T = 0.5 + 2 + 1, E = 0.25 + 2."""
    first = [request("brief", 0, 100), request("long", 0, 2000)]
    result = run([*first, *(request(name, 1, 100, COLD, input=2) for name in "ab")], time_weight=alpha)
    for row in result.tasks.iloc[2:].itertuples():
        assert (row.cpu, row.input_seconds, row.end - row.start, row.end - row.arrival) == (100, 0.5, 1, 3.5)
    # The first two take 0.5 s and 10 s, and 8 × 100 / 400 and 8 × 2000 / 400 joules.
    rewards = [alpha * 4.5 - 2, alpha * -5 - 40, *[{1: -0.75, 2: 0.75}[alpha]] * 2]
    expected = {
        "reward": sum(rewards) / 4,
        "total_time": 0.5 + 10 + 2 * 3.5,
        "modelled_energy": 2 + 40 + 2 * 2.25,
        "download_time": 2 + 2,
        "on_time": 0.75,
        "deferrals": 0,
    }
    assert {name: result.summary[name] for name in expected} == expected
    assert result.summary["bytes_pulled"] == 8


@pytest.mark.parametrize(
    ("sharing", "shares"), [("split", [100, 100, 100]), ("split-remainder", [100, 200 / 3, 400 / 9])]
)
def test_the_shares_of_the_paper_and_of_its_code(sharing, shares):
    result = run([request(name, 0, 100) for name in "abc"], replace(NODE, cpu=300), cpu_sharing=sharing)
    assert list(result.tasks["cpu"]) == pytest.approx(shares, rel=1e-12)


def test_a_request_with_no_node_is_put_off_a_slot_at_a_time():
    result = run([request("hog", 0, 1000), request("late", 1, 400, deadline=2)])
    assert list(result.tasks["start"]) == [0, 3]
    assert (result.summary["deferrals"], result.summary["on_time"]) == (2, 0.5)


def test_an_unfinished_task_counts_at_its_age_and_one_yet_to_arrive_not_at_all():
    summary = run([request("hog", 0, 40_000), request("future", 50, 1)], horizon=10).summary
    assert (summary["total_time"], summary["on_time"], summary["reward"]) == (10, 0, 5 - 10 - 800)


def test_a_rejected_task_is_late_but_has_no_reward():
    summary = run([request("fits", 0, 400), replace(request("huge", 0, 1), memory=101)]).summary
    assert (summary["on_time"], summary["reward"]) == (0.5, 5 - 1 - 8)


def test_the_metrics_need_deadlines_and_no_services():
    assert "total_time" not in run([request("a", 0, 1, deadline=None)]).summary
    serving = replace(NODE, services=(Service("s", WARM, 1, 1),))
    assert "total_time" not in run([request("a", 0, 1)], serving).summary
