import os
import subprocess
import sys
from dataclasses import replace
from itertools import permutations, product
from random import Random
from statistics import geometric_mean

import pytest

from controller.policies import layerwise
from controller.policies._layerwise.load import share
from controller.policies._layerwise.model import Blocks, Group
from controller.policies._layerwise.search import Search
from controller.strategy import choose_strategy
from node_agent.player import Costs
from testbed import InputError, load_scenario, simulate
from testbed.invariants import violations
from testbed.simulation import play
from tests.controller.policies.layered import MB, batch, catalogue, node, random_batch, random_images
from workloads.model import layer_sizes


def nodes(count, **more):
    return [node(f"n{at + 1}", **more) for at in range(count)]


def at_times(scenario, *times):
    return replace(
        scenario, tasks=[replace(t, arrival=at) for t, at in zip(scenario.tasks, times, strict=True)]
    )


def test_the_worked_example_is_ordered_as_well_as_any_order():
    orders = [
        simulate(batch(order), "round-robin", eviction="knapsack", pull="ahead")
        for order in permutations("PQRS")
    ]
    summary = simulate(batch("PQRS"), "layerwise").summary
    assert summary["act"] == min(result.summary["act"] for result in orders)
    assert summary["bytes_pulled"] == 11 * MB


def test_tasks_of_an_image_stay_together_when_pulls_dominate():
    outcomes = simulate(batch("PQPQPQ", nodes(2), duration=0.1), "layerwise").outcomes
    assert len({*outcomes.node[::2]}) == len({*outcomes.node[1::2]}) == 1
    assert sum(outcomes.bytes_pulled) == 10 * MB


def test_an_image_is_split_when_runs_dominate():
    outcomes = simulate(batch("S" * 12, nodes(3), duration=50), "layerwise").outcomes
    assert sorted(outcomes.end) == sorted([53, 103, 153, 203] * 3)


def test_the_branch_with_more_tasks_per_byte_goes_first():
    result = simulate(batch("QPRRRR", [node(cpu=8, cache=20)]), "layerwise,steps=0")
    assert list(result.outcomes.start) == [11, 7, 7, 7, 7, 7]


def test_a_warm_cache_draws_its_images_tasks():
    cluster = [node("n1"), node("n2", warm=(catalogue()["R"],))]
    assert simulate(batch("RS", cluster), "layerwise").outcomes.node == ["n2", "n1"]


def test_tiny_batches_come_close_to_the_best_of_all_plans_on_average():
    ratios = []
    for seed in range(8):
        scenario, acts = random_batch(seed, tasks=4, nodes=2, images=3), []
        for order, cut in product(permutations(scenario.tasks), range(5)):
            tasks = [replace(task, node=f"n{int(at < cut)}") for at, task in enumerate(order)]
            acts.append(simulate(replace(scenario, tasks=tasks), "round-robin", pull="ahead").summary["act"])
        ratios.append(simulate(scenario, "layerwise").summary["act"] / min(acts))
    assert geometric_mean(ratios) < 1.1


@pytest.mark.parametrize("seed", range(10))
def test_blocks_count_bytes_rightly_when_sharing_is_no_tree(seed):
    groups = [Group(image, [], []) for image in random_images(Random(seed), 6).values()]
    blocks = Blocks(groups)
    for one, other, third in permutations(groups, 3):
        have = layer_sizes([other.image, third.image])
        missing = sum(size for layer, size in one.image.layers.items() if layer not in have)
        assert blocks[one.mask & ~(other.mask | third.mask)] == missing
        assert blocks.among(other.image.layers, third.image.layers) == other.mask | third.mask


@pytest.mark.parametrize(
    ("cpu", "resources", "part"), [(1, (), 1 / 4), (1.5, (), 1 / 2), (0.1, (("gpu", 0.3),), 1 / 3)]
)
def test_a_tasks_share_is_set_by_its_scarcest_resource(cpu, resources, part):
    task = replace(batch("P").tasks[0], cpu=cpu, resources=resources)
    assert share(task, node(cpu=4, resources={"gpu": 1})) == part


@pytest.mark.parametrize(("pull", "order"), [("ahead", "overtake"), ("admitted", "strict")])
def test_the_searchs_model_is_close_to_the_simulator(monkeypatch, pull, order):
    foreseen, run = [], Search.run

    def watched(search, steps):
        plan = run(search, steps)
        foreseen.extend(lane.play(lots) for lane, lots in zip(search._lanes, plan, strict=True))
        return plan

    monkeypatch.setattr(Search, "run", watched)
    summary = simulate("ilr-sa", "layerwise,steps=1000", pull=pull, order=order).summary
    assert sum(total for total, _ in foreseen) / 200 == pytest.approx(summary["act"], rel=0.05)
    assert max(last for _, last in foreseen) == pytest.approx(summary["makespan"], rel=0.05)


def test_search_and_pulling_ahead_each_gain_and_ilr_sa_is_beaten():
    policies = [
        "layerwise,steps=3000",
        "layerwise,steps=0",
        "layerwise,steps=0,pull=admitted,order=strict",
        "ilr-sa",
    ]
    acts = [
        geometric_mean(simulate("demo", p, seed=seed).summary["act"] for seed in (1, 2, 3)) for p in policies
    ]
    assert acts == sorted(set(acts))


def test_the_plan_is_the_same_under_any_hash_seed():
    code = (
        "import testbed; outcomes = testbed.simulate('demo', 'layerwise,steps=2000').outcomes;"
        "print(outcomes.node, list(outcomes.end))"
    )
    plans = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(plans) == 1


def test_online_a_task_waits_for_a_core_only_if_a_pull_would_take_longer():
    # n1 has pulled P by 6 s. A second P waits 1 s for the first, but not 25 s, against a pull of 6 s.
    for duration, chosen in ((2, "n1"), (26, "n2")):
        scenario = at_times(batch("PP", nodes(2), duration=duration), 0, 7)
        assert simulate(scenario, "layerwise").outcomes.node == ["n1", chosen]


def test_online_a_task_joins_a_pull_under_way_and_others_avoid_that_link():
    outcomes = simulate(at_times(batch("PPS", nodes(2, cpu=4)), 0, 1, 2), "layerwise").outcomes
    assert (outcomes.node, list(outcomes.start)) == (["n1", "n1", "n2"], [6, 6, 5])


def test_online_it_starts_tasks_far_sooner_than_kubernetes():
    settings = {"workload.generator": "poisson", "workload.load": 0.7, "workload.count": 400}
    scenario = load_scenario("demo", 1, settings)
    ours, theirs = (simulate(scenario, p).summary["time_to_start"] for p in ("layerwise", "kubernetes"))
    assert ours < theirs / 2


def test_a_later_batch_is_planned_around_the_backlog():
    scenario = at_times(batch("S" * 17, nodes(2), duration=10), 0, *[1] * 16)
    tasks = [replace(scenario.tasks[0], duration=1000), *scenario.tasks[1:]]
    assert simulate(replace(scenario, tasks=tasks), "layerwise").outcomes.node == ["n1"] + ["n2"] * 16


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_of_many_groups_is_planned_in_slices(monkeypatch, seed):
    monkeypatch.setattr(layerwise, "MOST_GROUPS", 7)
    result = simulate(random_batch(seed, tasks=120, nodes=3, images=40), "layerwise,steps=1000")
    assert (result.summary["done"], violations(result)) == (120, [])


@pytest.mark.parametrize("setting", ["steps=-1", "steps=0.5", "pull_cost=-1"])
def test_settings_are_checked(setting):
    with pytest.raises(InputError, match="; give a"):
        simulate(batch("P"), f"layerwise,{setting}")


@pytest.mark.parametrize("policy", ["layerwise,steps=500", "ilr-sa", "adcs", "rcco"])
@pytest.mark.parametrize("speed", [0.2, 5])
def test_every_task_ends_when_durations_and_links_are_not_as_foreseen(policy, speed):
    scenario = at_times(random_batch(1, tasks=90, nodes=3), *[0] * 30, *range(1, 31), *[40] * 30)
    scenario = replace(scenario, tasks=[replace(t, work=t.duration * t.cpu) for t in scenario.tasks])
    result = play(
        scenario, choose_strategy(policy), [Costs(cpu_speed=speed, link_factor=speed, report=0.3)] * 3
    )
    assert (result.summary["done"], violations(result)) == (90, [])


def test_tasks_that_need_a_gpu_run_beside_those_that_do_not():
    # Four plain tasks, then two on the one GPU, would take three rounds on the 4 cores. Mixed, they take two.
    scenario = batch("S" * 6, [node(cpu=4, resources={"gpu": 1})])
    tasks = [replace(task, resources=(("gpu", 1),) * (at > 3)) for at, task in enumerate(scenario.tasks)]
    assert simulate(replace(scenario, tasks=tasks), "layerwise").summary["makespan"] == 3 + 2 * 2
