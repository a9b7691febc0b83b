from itertools import product

import pytest

from controller.policies._configurations import configurations
from controller.policies.fifo_mmbf import margins
from testbed import Policy, load_scenario, simulate
from tests.controller.policies.held import crowded, node, scenario, schedule, task

POOL = (12, 32, 4000)
TYPES = ((8, 32, 1690), (4, 30.5, 420), (4, 7.5, 1690))


def pool(*lengths_by_type, **more):
    tasks = [
        task(f"{kind}-{i}", cpu, memory, length, resources=(("disk", disk),))
        for kind, ((cpu, memory, disk), lengths) in enumerate(zip(TYPES, lengths_by_type, strict=True), 1)
        for i, length in enumerate(lengths)
    ]
    return scenario([node("pool", 12, 32, resources={"disk": 4000})], tasks, **more)


def started_at_once(result):
    return [t.name for t, at in zip(result.scenario.tasks, result.outcomes.start, strict=True) if at == 0]


def test_the_papers_configurations_and_their_margins():
    counts, left = configurations(POOL, TYPES, (9, 9, 9))
    assert counts.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 2], [0, 1, 0], [1, 0, 0]]
    assert margins(left, POOL).tolist() == [1, 0.5775, 0.155, 0.046875, 0]


@pytest.mark.parametrize(
    ("policy", "first"), [("fifo-mmbf", ["1-0"]), ("sjf-mmbf", ["1-0"]), ("sjf-qmw", ["3-0", "3-1"])]
)
def test_choice_of_an_idle_pool(policy, first):
    assert started_at_once(simulate(pool([1] * 3, [1] * 2, [1] * 2), policy)) == first


@pytest.mark.parametrize("slot", [1, None])
@pytest.mark.parametrize(("policy", "mean"), [("fifo-mmbf", 7.4), ("sjf-mmbf", 6.6), ("sjf-qmw", 3.4)])
def test_worked_example(policy, mean, slot):
    assert simulate(pool([5, 1], [2], [1, 1], slot=slot), policy).summary["act"] == mean


class ByTheBook(Policy):
    """Tries every configuration on every node at every event."""

    def __init__(self, name):
        self.name, self.waiting = name, []

    def decide(self, ready, ended, cluster):
        self.waiting += ready
        for one in cluster.nodes:
            queues = {}
            for job in sorted(self.waiting, key=lambda job: job.duration * self.name.startswith("sjf")):
                if job.node in (None, one.name):
                    queues.setdefault((job.cpu, job.memory), []).append(job)
            types = sorted(queues, reverse=True)
            options = []
            for counts in product(
                *(range(min(len(queues[t]), int(one.free_cpu // t[0])) + 1) for t in types)
            ):
                chosen = [job for t, n in zip(types, counts, strict=True) for job in queues[t][:n]]
                cpu = one.free_cpu - sum(job.cpu for job in chosen)
                memory = one.free_memory - sum(job.memory for job in chosen)
                weight = sum(len(queues[job.cpu, job.memory]) for job in chosen)
                if cpu >= 0 and memory >= 0:
                    score = -weight if self.name == "sjf-qmw" else min(cpu / one.cpu, memory / one.memory)
                    options.append((score, counts, chosen))
            for job in min(options)[2]:
                self.waiting.remove(job)
                yield job, one


@pytest.mark.parametrize("policy", ["fifo-mmbf", "sjf-mmbf", "sjf-qmw"])
@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_brute_force(policy, seed):
    case = crowded(seed, nodes=1 + seed % 4)
    assert schedule(simulate(case, policy)) == schedule(simulate(case, ByTheBook(policy)))


def test_the_search_beats_the_greedy_choice():
    # Largest first would take the 6 and leave 4 cores idle.
    tasks = [task("6", 6, 1), task("5a", 5, 1), task("5b", 5, 1)]
    assert started_at_once(simulate(scenario([node("n", 10, 100)], tasks), "sjf-mmbf")) == ["5a", "5b"]


@pytest.mark.parametrize(("policy", "sizes"), [("sjf-qmw", [1, 2, 3, 4, 5]), ("sjf-mmbf", [3, 12])])
def test_with_too_many_types_the_choice_is_greedy(policy, sizes):
    tasks = [task(str(cpu), cpu, 1) for cpu in range(1, 13)]
    assert started_at_once(simulate(scenario([node("n", 15, 100)], tasks), policy)) == list(map(str, sizes))


def test_with_too_many_configurations_the_node_is_still_filled():
    assert configurations((600, 1e6), ((3, 1), (2, 1), (1, 1)), (200, 200, 200)) is None
    tasks = [task(f"{cpu}-{i}", cpu, 0.001) for cpu in (1, 2, 3) for i in range(200)]
    first = started_at_once(simulate(scenario([node("n", 600, 100)], tasks), "sjf-qmw"))
    assert sum(int(name[0]) for name in first) == 600


def test_a_job_that_changes_no_margin_still_starts():
    result = simulate(scenario([node("n", 1, 1)], [task("full", 1, 1), task("nothing", 0, 0)]), "sjf-mmbf")
    assert started_at_once(result) == ["full", "nothing"]


def test_the_heavy_case_shows_the_published_order():
    heavy = load_scenario("sjf-qmw", settings={"workload.span": 65_536, "horizon": 65_536})
    fifo, mmbf, qmw = (
        simulate(heavy, policy).summary["mean_completion"] for policy in ("fifo-mmbf", "sjf-mmbf", "sjf-qmw")
    )
    assert fifo > mmbf > qmw
