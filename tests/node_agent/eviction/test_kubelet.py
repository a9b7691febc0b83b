from node_agent.events import EVICT
from testbed import simulate
from workloads.model import Image, Node, Task
from workloads.scenario import Scenario


def evictions(*uses, until=1000):
    """Each use is (arrival, duration, layers). The cache holds 100 bytes, and pulls take next to no time."""
    images, tasks = {"idle": Image.of("idle", [("idle", 0)])}, []
    for arrival, duration, layers in uses:
        image = images.setdefault("+".join(layers), Image.of("+".join(layers), layers.items()))
        tasks.append(Task(f"t{len(tasks)}", image, arrival, duration, 1, 1))
    tasks.append(Task("idle", images["idle"], 0, until, 1, 1))
    case = Scenario("kubelet", 1, [Node("n", 9, 9, 100, 1e6)], images, tasks)
    result = simulate(case, "round-robin", eviction="kubelet")
    assert result.summary["done"] == len(tasks)
    events = result.events[result.events["kind"] == EVICT]
    return [
        (round(time), list(layers)) for time, layers in zip(events["time"], events["detail"], strict=True)
    ]


def test_nothing_is_collected_up_to_85_percent():
    assert evictions((0, 1, {"a": 40}), (5, 1, {"b": 45})) == []


def test_above_it_the_least_recently_used_go_until_80_percent():
    uses = [(0, 1, {"a": 4}), (2, 1, {"b": 4}), (4, 1, {"c": 2}), (6, 1, {"d": 76}), (8, 1, {"a": 4})]
    assert evictions(*uses) == [(300, ["b", "c"])]


def test_an_image_counts_at_its_reported_size_though_shared_layers_stay():
    uses = [(0, 1, {"base": 50, "a": 1}), (2, 1, {"c": 30}), (4, 1, {"base": 50, "b": 9})]
    # 90 bytes, less 51 on paper, are really 89: the next period must collect again.
    assert evictions(*uses) == [(300, ["a"]), (600, ["c"])]


def test_images_in_use_or_under_two_minutes_old_are_spared():
    assert evictions((0, 999, {"a": 50}), (200, 1, {"b": 40})) == [(600, ["b"])]


def test_a_pull_that_would_not_fit_collects_down_to_80_percent_with_it():
    uses = [(0, 1, {"a": 10}), (2, 1, {"b": 10}), (4, 1, {"c": 10}), (6, 1, {"d": 45}), (200, 1, {"e": 30})]
    assert evictions(*uses) == [(200, ["a", "b", "c"])]


def test_young_images_go_only_as_far_as_the_pull_needs():
    uses = [(0, 1, {"a": 10}), (2, 1, {"b": 65}), (9, 1, {"e": 30})]
    assert evictions(*uses, until=20) == [(9, ["a"])]


def test_layers_that_the_pull_shares_stay_and_are_not_counted_as_gained():
    uses = [(0, 1, {"base": 60, "a": 1}), (2, 1, {"c": 30}), (200, 1, {"base": 60, "b": 20})]
    assert evictions(*uses) == [(200, ["a", "c"])]
