from node_agent.machine import Behaviour, NodeMachine
from workloads.model import Image, Node, Task

A = Image.of("a", [("base", 40), ("a", 20)])
B = Image.of("b", [("base", 40), ("b", 50)])
C = Image.of("c", [("c", 30)])


def machine(layers=(), **behaviour):
    return NodeMachine(Node("n", 2, 100, 100, 10), Behaviour(**behaviour), 1, dict(layers))


def task(name, image, cpu=1, **more):
    return Task(name, image, 0, 1, cpu, 0, **more)


def said(actions):
    return ", ".join(
        " ".join([kind, *(detail if kind in ("pull", "evict") else [task.name])])
        for kind, task, detail in actions
    )


def test_two_tasks_share_one_pull_and_a_third_pulls_only_what_is_missing():
    node, one, two = machine(), task("1", A), task("2", A)
    assert said(node.assign(0, [one, two, task("3", B)])) == "admit 1, pull base a, admit 2"
    assert said(node.pulled(6)) == "start 1, start 2"
    # Task 3 has its quota, but a and b do not fit together while 2 runs.
    assert said(node.ended(7, one)) == "admit 3"
    assert said(node.ended(8, two)) == "evict a, pull b"
    assert said(node.pulled(13)) == "start 3"


def test_only_an_overtaking_node_lets_a_small_task_pass():
    queue = [task("1", A), task("wide", A, cpu=2), task("3", A)]
    assert said(machine(A.layers).assign(0, queue)) == "admit 1, start 1"
    assert said(machine(A.layers, order="overtake").assign(0, queue)) == "admit 1, start 1, admit 3, start 3"


def test_a_node_that_pulls_ahead_does_so_while_the_cores_are_taken():
    node, first = machine(A.layers, pull="ahead"), task("1", A, cpu=2)
    assert said(node.assign(0, [first, task("2", C)])) == "pull c, admit 1, start 1"
    assert (said(node.pulled(3)), said(node.ended(4, first))) == ("", "admit 2, start 2")


def test_an_input_takes_the_link_before_the_next_pull():
    node, first = machine(), task("1", A, input=5)
    node.assign(0, [first, task("2", C)])
    assert said(node.pulled(6)) == "fetch 1"
    assert said(node.fetched(7, first)) == "start 1, pull c"


def test_a_failed_pull_or_input_frees_everything():
    node, second = machine(), task("2", A, input=5)
    node.assign(0, [task("1", A), second])
    assert (said(node.pulled(1, ok=False)), node.cache.used) == ("pull base a", 0)
    node.pulled(7)
    assert said(node.fetched(8, second, ok=False)) == ""
    assert (node.ledger.cpu, node.cache.pins, node.cache.upcoming) == (2, {}, {})


def test_a_victim_that_came_into_use_while_the_rule_was_asked_stays():
    node, user = machine(A.layers | C.layers, eviction=None), task("2", C)
    (_, (kind, _, (candidates, needed))) = node.assign(0, [task("1", B)])
    assert (kind, [layer.name for layer in candidates], needed) == ("ask", ["a", "c"], 40)
    assert said(node.assign(1, [user])) == "admit 2, start 2"
    assert said(node.answered(2, ["a", "c"])) == "evict a"
    assert said(node.ended(3, user)) == "ask 1"
    assert said(node.answered(4, ["c"])) == "evict c, pull b"


def test_a_copy_goes_its_own_way():
    node = machine()
    node.assign(0, [task("1", A), task("2", A), task("3", C)])
    twin = node.copy()
    assert said(twin.pulled(6)) == "start 1, start 2" and node.cache.used == 0
    assert said(node.pulled(6)) == "start 1, start 2"
