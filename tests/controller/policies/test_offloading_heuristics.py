from testbed import Image, Node, Scenario, Task, simulate

A, B = Image.of("a", [("a", 8)]), Image.of("b", [("b", 4)])


def nodes_of(policy, nodes, tasks, **settings):
    return list(simulate(Scenario("s", 1, nodes, {"a": A, "b": B}, tasks, **settings), policy).tasks["node"])


def test_greedy_counts_the_pulls_ahead_and_joins_one_under_way():
    """a: 2 s on fast, 4 on slow. b: 3 s behind a, or 2. At 1.5 s, each image is 0.5 s away where it began."""
    nodes = [Node("slow", 9, 9, 99, 2), Node("fast", 9, 9, 99, 4)]
    asks = [(A, 0), (B, 0), (B, 1.5), (A, 1.5)]
    tasks = [Task(f"t{n}", image, arrival, 1, 1, 1) for n, (image, arrival) in enumerate(asks)]
    assert nodes_of("greedy", nodes, tasks) == ["fast", "slow", "slow", "fast"]


def test_largest_share_divides_by_the_tasks_of_the_slot():
    """Shares on offer: 7 or 3, 3.5 or 3, 2.33 or 3, 2.33 or 1.5."""
    nodes = [Node("big", 7, 9, 99, 1), Node("small", 3, 9, 99, 1)]
    tasks = [Task(f"t{n}", A, 0, 1, 0, 1, work=1) for n in range(4)]
    assert nodes_of("largest-share", nodes, tasks, cpu_sharing="split") == ["big", "big", "small", "big"]


def test_under_quotas_largest_share_takes_the_most_free_cores():
    nodes = [Node("big", 7, 9, 99, 1), Node("small", 4.5, 9, 99, 1)]
    tasks = [Task(f"t{n}", A, 0, 1, 1, 1) for n in range(4)]
    assert nodes_of("largest-share", nodes, tasks) == ["big", "big", "big", "small"]
