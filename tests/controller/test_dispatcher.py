import pytest

from controller.dispatcher import MAX_ATTEMPTS, Dispatcher
from controller.strategy import choose_strategy
from testbed import Image, InputError, Node, Placement, Policy, Scenario, Task, simulate

IMAGE = Image.of("i", [("l", 10)])


def task(name, arrival=0, duration=4, cpu=1, **more):
    return Task(name, IMAGE, arrival, duration, cpu, 1, **more)


def scenario(*tasks, nodes=2, **more):
    specs = [Node(f"n{at}", 2, 100, 100, 10, warm=(IMAGE,)) for at in range(nodes)]
    return Scenario("s", 1, specs, {"i": IMAGE}, tasks, **more)


def deciding(decide):
    return type("Mine", (Policy,), {"decide": decide})


def test_a_child_waits_for_its_last_parent_and_its_own_arrival():
    tasks = task("a"), task("b", duration=6), task("c", after=("a", "b")), task("d", 9, after=("a",))
    assert list(simulate(scenario(*tasks), "round-robin").outcomes.start) == [0, 0, 6, 9]


def test_a_task_that_fits_nowhere_is_rejected_with_the_reason_and_its_child_never_runs():
    result = simulate(scenario(task("a", cpu=3), task("b", after=("a",)), task("c")), "round-robin")
    assert result.outcomes.status == ["rejected", "unfinished", "done"]
    assert result.outcomes.reasons == {0: "it fits no node: it needs 3 cores of 2"}
    assert result.summary["stopped"] == "a parent task was not done"


def test_slots_hold_decisions_back_and_the_horizon_stops_the_run():
    tasks = task("a", 0.5, 1), task("b", 2), task("c", after=("a",)), task("d", 7)
    outcomes = simulate(scenario(*tasks, slot=2, horizon=9), "round-robin").outcomes
    assert (list(outcomes.start), outcomes.status) == ([2, 2, 4, 8], ["done"] * 3 + ["unfinished"])


@pytest.mark.parametrize(("sharing", "ends"), [("quota", [4, 4, 8]), ("split", [6, 6, 6])])
def test_split_cpu_shares_what_is_free(sharing, ends):
    tasks = [task(name, cpu=1 if sharing == "quota" else 0, work=4) for name in "abc"]
    result = simulate(scenario(*tasks, nodes=1, cpu_sharing=sharing), "round-robin")
    assert list(result.outcomes.end) == pytest.approx(ends)


def test_a_policy_may_hold_tasks_reorder_them_and_set_their_cpu():
    def decide(self, ready, ended, cluster):
        if cluster.now == 0:
            self.held, self.wake_at = ready, 3
        elif cluster.now == 3:
            yield from (Placement(each, cluster.nodes[0], 2) for each in reversed(self.held))

    result = simulate(scenario(task("a", work=4), task("b")), deciding(decide))
    assert (list(result.outcomes.start), list(result.outcomes.end)) == ([7, 3], [9, 7])


def test_a_deferred_task_is_offered_again_at_the_next_end():
    def decide(self, ready, ended, cluster):
        return ((each, None if cluster.nodes[0].backlog else cluster.nodes[0]) for each in ready)

    outcomes = simulate(scenario(task("a"), task("b"), task("c")), deciding(decide)).outcomes
    assert (list(outcomes.start), outcomes.deferrals) == ([0, 4, 8], 3)


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        (lambda self, task, nodes: [(task, nodes[0])] * 2, "placed twice"),
        (lambda self, task, nodes: [(task, nodes[1])], 'pinned to "n0"'),
        (lambda self, task, nodes: [(task, "n0")], "chose 'n0'"),
        (lambda self, task, nodes: [(task, nodes[0], 3)], "3 cores of 2"),
        (lambda self, task, nodes: [(task, nodes[0], 0)], "more than 0"),
        (lambda self, task, nodes: setattr(self, "wake_at", 0), "not after now"),
        (lambda self, task, nodes: 1 / 0, r"test_dispatcher.py line \d+: ZeroDivisionError"),
    ],
)
def test_an_illegal_choice_is_named(choice, words):
    policy = deciding(lambda self, ready, ended, cluster: choice(self, ready[0], cluster.nodes))
    with pytest.raises(InputError, match=f"policy Mine: .*{words}"):
        simulate(scenario(task("a", node="n0")), policy)


def test_a_lost_task_is_tried_elsewhere_until_it_has_taken_down_too_many_nodes():
    log, sent = [], []
    dispatcher = Dispatcher(scenario(task("a"), nodes=MAX_ATTEMPTS + 1), choose_strategy("random"), log)
    for now in range(MAX_ATTEMPTS):
        ((index, (attempt,)),) = dispatcher.decide(dispatcher.request(now))
        sent.append((index, attempt.attempt))
        dispatcher.lost(now, index)
    assert len(dict(sent)) == 5 and list(dict(sent).values()) == [1, 2, 3, 4, 5]
    assert (dispatcher.over, dispatcher.finished, log[-1]) == (True, 1, "it was lost with its node 5 times")


def test_a_failed_parent_releases_no_child():
    dispatcher = Dispatcher(scenario(task("a"), task("b", after=("a",))), choose_strategy("round-robin"), [])
    dispatcher.decide(dispatcher.request(0))
    dispatcher.ended(1, 0, "a", "failed")
    assert dispatcher.over
