from random import Random

import pytest

from controller.cluster import NodeView
from controller.dispatcher import Dispatcher
from controller.policies._backlog import MAX_TYPES, Backlog
from controller.strategy import choose_strategy
from testbed import simulate
from tests.controller.policies.held import GB, IMAGE, node, scenario, task
from workloads.model import Image

POLICIES = ["kubernetes", "sjf-qmw", "sjf-mmbf", "fifo-mmbf", "first-fit", "worst-fit", "tetris"]


def all_different(count):
    rng = Random(1)
    return [task(f"t{i}", rng.uniform(0.1, 2), rng.uniform(0.1, 2), rng.uniform(1, 9)) for i in range(count)]


def test_similar_demands_share_a_queue_only_while_there_are_too_many():
    backlog, tasks = Backlog(), all_different(2000)
    for count, each in enumerate(tasks, 1):
        backlog.add(each, 0)
        assert len(backlog.queues()) == count if count <= MAX_TYPES else len(backlog.queues()) <= MAX_TYPES
    popped = [[backlog.pop(queue) for _ in range(len(queue))] for queue in backlog.queues()]
    assert sum(map(len, popped)) == len(tasks)
    for members in popped:
        assert members == sorted(members, key=lambda each: int(each.name[1:]))
        assert max(each.cpu for each in members) < 2 * min(each.cpu for each in members)
    assert not backlog and not backlog.fresh
    backlog.add(task("a", 1.9, 1), 0)
    backlog.add(task("b", 1.91, 1), 0)
    assert len(backlog.queues()) == 2


@pytest.mark.parametrize("policy", POLICIES)
def test_a_type_per_task_takes_bounded_work_and_never_queues_on_a_node(policy, monkeypatch):
    asked, fits = [], NodeView.fits
    monkeypatch.setattr(NodeView, "fits", lambda self, each: asked.append(None) or fits(self, each))
    result = simulate(scenario([node(f"n{i}", 4, 4) for i in range(3)], all_different(2000)), policy)
    assert result.summary["done"] == 2000
    assert result.outcomes.start == result.outcomes.dispatched
    # Looking through the backlog at each event would ask 1,000 times per task.
    assert len(asked) < 2 * MAX_TYPES * 2000


@pytest.mark.parametrize("policy", POLICIES)
def test_a_task_that_fits_nowhere_now_does_not_hold_up_others(policy):
    big = Image.of("big", [("big", 2 * GB)])
    nodes = [node("small", 2, 8), node("large", 2, 8, cache=3 * GB, warm=(big, IMAGE), resources={"gpu": 1})]
    tasks = [
        task("busy", 2, 1, 10, node="large"),
        task("large image", 1, 1, 1, 1, big),
        task("gpu", 1, 1, 1, 1, resources=(("gpu", 1),)),
        task("pinned", 1, 1, 1, 1, node="large"),
        task("plain", 1, 1, 1, 1),
    ]
    outcomes = simulate(scenario(nodes, tasks), policy).outcomes
    assert outcomes.node == ["large"] * 4 + ["small"]
    assert (outcomes.start[4], sorted(outcomes.start[1:4])) == (1, [10, 10, 11])


@pytest.mark.parametrize("policy", POLICIES)
def test_tasks_that_only_a_lost_node_could_run_do_not_block_the_rest(policy):
    # So many demands that those just over and just under the small node's size share a queue.
    tasks = [task(f"t{i}", 3.1 - i / 1000, 1) for i in range(200)]
    dispatcher = Dispatcher(
        scenario([node("large", 4, 4), node("small", 3.0005, 4)], tasks), choose_strategy(policy), []
    )
    batches = dispatcher.decide(dispatcher.request(0))
    dispatcher.lost(1, 0)
    running, done, now = [each for index, sent in batches if index == 1 for each in sent], set(), 1
    while True:
        for each in running:
            dispatcher.ended(now, 1, each.name, "done")
            done.add(each.name)
        batches = dispatcher.decide(dispatcher.request(now))
        assert all(index == 1 for index, _ in batches)
        running, now = [each for _, sent in batches for each in sent], now + 1
        if not running:
            break
    assert done == {f"t{i}" for i in range(100, 200)}
    assert dispatcher.over
