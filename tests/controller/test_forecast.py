from dataclasses import replace

import pytest

from controller import forecast
from controller.forecast import Forecast, backlog_ends
from testbed import InputError, Policy, simulate
from tests.controller.policies.layered import MB, batch, node, random_batch


def online(seed, count=30, gap=2.5):
    scenario = random_batch(seed, count, nodes=1)
    return replace(scenario, tasks=[replace(t, arrival=gap * at) for at, t in enumerate(scenario.tasks)])


def roomy(scenario):
    return replace(scenario, nodes=[replace(one, cache=100 * MB) for one in scenario.nodes])


def foreseen(scenario, keep, **behaviour):
    """Each task's forecast when it was placed, and what then happened."""
    said = []

    class Asks(Policy):
        kept = None

        def place(self, task, cluster):
            if not (keep and self.kept):
                self.kept = Forecast(cluster.nodes[0], cluster)
            said.extend(self.kept.probe(task, cluster.now))
            assert self.kept.earliest_start(cluster.now) <= said[-2]
            self.kept.append(task, cluster.now)
            return cluster.nodes[0]

    outcomes = simulate(scenario, Asks, **behaviour).outcomes
    return said, [time for pair in zip(outcomes.start, outcomes.end, strict=True) for time in pair]


def test_worked_example():
    assert foreseen(batch("PRQS"), keep=True)[0] == [6, 8, 9, 11, 15, 17, 17, 19]


@pytest.mark.parametrize("keep", [True, False], ids=["kept", "made anew"])
@pytest.mark.parametrize("pull", ["admitted", "ahead"])
@pytest.mark.parametrize("seed", range(15))
def test_forecasts_come_true(seed, pull, keep):
    said, happened = foreseen(roomy(online(seed)), keep, pull=pull)
    assert said == pytest.approx(happened)


@pytest.mark.parametrize("eviction", ["lru", "none"])
@pytest.mark.parametrize("seed", range(10))
def test_forecasts_come_true_through_evictions(seed, eviction):
    scenario = online(seed)
    # One task at a time, so that no later task can pin the room that an earlier one was to have.
    scenario = replace(scenario, nodes=[node(cache=27)], tasks=[replace(t, cpu=1) for t in scenario.tasks])
    said, happened = foreseen(scenario, keep=True, eviction=eviction)
    assert said == pytest.approx(happened)


@pytest.mark.parametrize("order", ["strict", "overtake"])
@pytest.mark.parametrize("seed", range(10))
def test_the_backlogs_ends_come_true(seed, order):
    said = {}

    class AsksLater(Policy):
        def decide(self, ready, ended, cluster):
            yield from ((task, cluster.nodes[0]) for task in ready)
            if ready:
                self.wake_at = 7.3
            elif cluster.now == 7.3:
                said.update(backlog_ends(cluster.nodes[0], cluster))

    result = simulate(roomy(random_batch(seed, 20, nodes=1)), AsksLater, order=order)
    ends = zip(result.scenario.tasks, result.outcomes.end, strict=True)
    assert said == pytest.approx({task.name: end for task, end in ends if end > 7.3})


def test_probes_and_copies_change_nothing():
    class Asks(Policy):
        def decide(self, ready, ended, cluster):
            if ready:
                p, r = ready
                original = Forecast(cluster.nodes[0], cluster)
                twin = original.copy()
                twin.append(p, 0)
                assert [original.probe(r, 0), original.probe(r, 0), twin.probe(r, 0)] == [
                    (7, 9),
                    (7, 9),
                    (9, 11),
                ]
            return [(task, cluster.nodes[0]) for task in ready]

    assert simulate(batch("PR"), Asks).summary["done"] == 2


def test_a_node_that_cannot_run_the_task_is_refused():
    class AsksAll(Policy):
        def place(self, task, cluster):
            return min(cluster.nodes, key=lambda one: Forecast(one, cluster).probe(task, 0))

    with pytest.raises(InputError, match='"R0" would never start on node "small"'):
        simulate(batch("R", [node(), node("small", cache=3)]), AsksAll)


def test_replays_stay_in_proportion_to_the_tasks_as_the_backlog_grows(monkeypatch):
    replayed, replay = [], forecast._replay
    monkeypatch.setattr(
        forecast, "_replay", lambda one, *rest: replayed.append(one.backlog) or replay(one, *rest)
    )
    assert simulate(online(1, count=3000, gap=0.2), "ilr-sa").summary["done"] == 3000
    assert max(replayed) > 1000
    # Each task joins and leaves, and ILR-SA plays a backlog twice.
    assert sum(replayed) <= 3000 * 2 * 2 * forecast.REPLAYS_PER_CHANGE


def test_a_node_crowded_with_tasks_that_ask_for_nothing_is_foreseen_as_full(monkeypatch):
    monkeypatch.setattr(forecast, "MOST_AT_ONCE", 2)
    scenario = batch("SSSSS")  # one pulls and three wait for it, so the fifth is one too many
    said, happened = foreseen(replace(scenario, tasks=[replace(t, cpu=0) for t in scenario.tasks]), keep=True)
    assert (said, happened) == ([3, 5] * 4 + [5, 7], [3, 5] * 5)
