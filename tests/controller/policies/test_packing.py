import pytest

from testbed import InputError, Policy, simulate
from tests.controller.policies.held import GB, IMAGE, crowded, node, request, scenario, schedule, task
from workloads.model import Service

POLICIES = ["first-fit", "worst-fit", "tetris"]


@pytest.mark.parametrize(("policy", "chosen"), [("first-fit", "n0"), ("tetris", "n1"), ("worst-fit", "n2")])
def test_worked_example(policy, chosen):
    free = [(4, 4), (11, 2), (6, 8)]
    tasks = [task(f"load{i}", 16 - cpu, 16 - gb, 9, node=f"n{i}") for i, (cpu, gb) in enumerate(free)]
    case = scenario([node(f"n{i}", 16, 16) for i in range(3)], [*tasks, task("t", 3, 2, arrival=1)])
    assert simulate(case, policy).outcomes.node[-1] == chosen


class ByTheBook(Policy):
    """Scores every pair of a waiting task and a node before each placement."""

    def __init__(self, name):
        self.name, self.waiting = name, []

    def rank(self, job, one):
        order = self.waiting.index(job)
        if self.name == "tetris":
            return -(job.cpu * one.free_cpu + job.memory * one.free_memory / GB**2), order
        free = round(one.free_cpu / one.cpu + one.free_memory / one.memory, 9)
        return order, -free * (self.name == "worst-fit")

    def decide(self, ready, ended, cluster):
        self.waiting += ready
        while pairs := [(job, one) for job in self.waiting for one in cluster.nodes if one.fits(job)]:
            job, one = min(pairs, key=lambda pair: self.rank(*pair))
            self.waiting.remove(job)
            yield job, one


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("seed", "nodes"), [(1, 1), (2, 2), (3, 3), (4, 5), (5, 25)])
def test_agrees_with_brute_force(policy, seed, nodes):
    case = crowded(seed, nodes, 40 + 8 * nodes)
    assert schedule(simulate(case, policy)) == schedule(simulate(case, ByTheBook(policy)))


SERVICE = Service("s", IMAGE, 1, GB, 3)


def mixed(**more):
    tasks = [request("r", SERVICE, arrival=0.25), task("b", 1, 1, 0.3, 0.25), task("c", 1, 1, after=("b",))]
    return scenario([node("n", 8, 8, services=(SERVICE,))], tasks, **more)


@pytest.mark.parametrize("policy", POLICIES)
def test_requests_go_at_each_tick_and_batch_tasks_at_every_fifth(policy):
    assert list(simulate(mixed(slot=0.2), policy).outcomes.start) == pytest.approx([0.4, 1, 2])
    assert list(simulate(mixed(slot=0.2), f"{policy},batch_ticks=1").outcomes.start) == pytest.approx(
        [0.4, 0.4, 0.8]
    )


def test_without_slots_or_without_services_nothing_waits_for_a_fifth_tick():
    assert list(simulate(mixed(), "first-fit").outcomes.start) == pytest.approx([0.25, 0.25, 0.55])
    plain = scenario([node("n", 8, 8)], [task("b", 1, 1, arrival=0.25)], slot=0.2)
    assert simulate(plain, "first-fit").outcomes.start[0] == pytest.approx(0.4)


def test_room_freed_between_fifth_ticks_is_not_forgotten():
    tasks = [task("a", 7, 1, 1.3), task("b", 7, 1)]
    case = scenario([node("n", 8, 8, services=(SERVICE,))], tasks, slot=0.2)
    assert list(simulate(case, "first-fit").outcomes.start) == pytest.approx([0, 2])


@pytest.mark.parametrize(
    ("cores", "served"), [(5, 5), (6.4, 5), (6.5, 6), (12.5, 10), (14.4, 10), (14.5, 11)]
)
def test_load_factors_set_how_many_requests_a_node_takes(cores, served):
    # Five requests at 1 core, five at 1.5, and then 2 each.
    case = scenario(
        [node("n", cores, 99, services=(SERVICE,))], [request(f"r{i}", SERVICE) for i in range(12)]
    )
    assert list(simulate(case, "first-fit").outcomes.start).count(0) == served


@pytest.mark.parametrize(("cpu", "status"), [(3.5, "done"), (3.6, "rejected")])
def test_an_idle_service_holds_half_a_request(cpu, status):
    case = scenario([node("n", 4, 8, services=(SERVICE,))], [task("b", cpu, 1)])
    assert simulate(case, "first-fit").outcomes.status == [status]


def test_a_request_goes_only_where_its_service_runs():
    case = scenario([node("bare", 8, 8), node("serving", 8, 8, services=(SERVICE,))], [request("r", SERVICE)])
    assert simulate(case, "first-fit").outcomes.node == ["serving"]


@pytest.mark.parametrize("setting", ["batch_ticks=0", "batch_ticks=1.5", "memory_unit=0"])
def test_settings_are_checked(setting):
    with pytest.raises(InputError, match=setting.replace("=", " is ")):
        simulate(mixed(), f"tetris,{setting}")
