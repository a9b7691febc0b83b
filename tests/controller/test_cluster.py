from dataclasses import replace

from testbed import Image, Node, Policy, Scenario, Task, simulate

A = Image.of("a", [("base", 40), ("a", 20)])
B = Image.of("b", [("base", 40), ("b", 50)])
NODE = Node("n", 2, 100, 100, 10)


def looks(nodes, tasks, look):
    """What `look` sees as each task is placed on its first capable node."""
    seen = []

    class Looking(Policy):
        def place(self, task, cluster):
            seen.append(look(task, cluster))
            return cluster.capable(task)[0]

    simulate(Scenario("s", 1, nodes, {"a": A, "b": B}, tasks), Looking)
    return seen


def test_the_view_follows_choices_pulls_and_evictions():
    def look(task, cluster):
        (node,) = cluster.nodes
        missing = node.missing_bytes(B), node.missing_bytes(B, planned=True)
        return node.free_cpu, node.backlog, missing, node.pull, dict(node.running), cluster.holders(A)

    # a is pulled until 6 and runs until 10; then b evicts it and is pulled until 15.
    arrivals = [(A, 0), (B, 0), (B, 5), (B, 7), (B, 12), (B, 99)]
    tasks = [Task(f"t{at}", image, arrival, 4, 1, 1) for at, (image, arrival) in enumerate(arrivals)]
    assert looks([NODE], tasks, look) == [
        (2, 0, (90, 90), None, {}, 0),
        (1, 1, (90, 50), None, {}, 0),
        (0, 2, (90, 0), (0, ("base", "a")), {}, 0),
        (-1, 3, (50, 0), None, {"t0": 6}, 1),
        (-1, 3, (50, 0), (10, ("b",)), {}, 0),
        (2, 0, (0, 0), None, {}, 0),
    ]


def test_capable_nodes_are_those_that_could_ever_run_the_task():
    changes = {"usual": {}, "slow": {"cpu": 1}, "tight": {"cache": 60}, "gpu": {"resources": {"gpu": 1}}}
    nodes = [replace(NODE, name=name, **change) for name, change in (changes | {"same": {}}).items()]
    needs = [{}, {"cpu": 2}, {"image": B}, {"resources": (("gpu", 1),)}, {"node": "tight"}]
    tasks = [replace(Task(f"t{at}", A, 0, 1, 1, 100), **need) for at, need in enumerate(needs)]
    assert looks(nodes, tasks, lambda task, cluster: " ".join(n.name for n in cluster.capable(task))) == [
        "usual slow tight gpu same",
        "usual tight gpu same",
        "usual slow gpu same",
        "gpu",
        "tight",
    ]
