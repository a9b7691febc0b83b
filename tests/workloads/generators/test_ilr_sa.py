from collections import Counter

import pytest

from testbed import InputError, load_scenario, simulate
from workloads.model import layer_sizes

MB, GB = 10**6, 10**9
IMAGE_GB = {"type1": (10.83, 11.86), "type3": (8.14, 8.4), "type4": (1.82, 4.48), "type5": (2.71, 5.67)}


@pytest.mark.parametrize("seed", range(25))
def test_images_have_the_papers_statistics(seed):
    images = load_scenario("ilr-sa", seed).images
    sizes = layer_sizes(images.values()).values()
    assert Counter(name[:5] for name in images) == {"type1": 5, "type3": 5, "type4": 10, "type5": 10}
    assert len(sizes) == 50
    assert sum(600 * MB <= size <= 2000 * MB for size in sizes) == 41
    assert (sum(size > 7 * GB for size in sizes), sum(size < 2 * MB for size in sizes)) == (4, 5)
    for name, image in images.items():
        least, most = IMAGE_GB[name[:5]]
        assert least <= image.size / GB <= most


def test_a_disk_is_split_between_cache_and_scratch():
    nodes = load_scenario("ilr-sa", settings={"nodes.cache_share": 0.8}).nodes
    found = Counter((node.cpu, node.cache / GB, node.resources["scratch"] / GB) for node in nodes)
    assert found == {(64, 16, 4): 1, (2, 9.6, 2.4): 3, (4, 12, 3): 4}


def test_tasks_are_drawn_from_35_containers_whatever_their_number():
    few, many = (load_scenario("ilr-sa", settings={"workload.count": n}).tasks for n in (50, 2000))
    kinds = [(t.image.name, t.cpu, t.memory, t.duration, t.resources) for t in [*few, *many]]
    assert len(set(kinds)) == 35
    assert kinds[:50] == kinds[50:100]


def test_chips_and_scratch_limit_where_and_how_many_tasks_run():
    result = simulate(load_scenario("ilr-sa", settings={"workload.count": 1000}), "ilr-sa")
    runs = list(
        zip(
            result.scenario.tasks,
            result.outcomes.node,
            result.outcomes.start,
            result.outcomes.end,
            strict=True,
        )
    )
    assert result.summary["done"] == 1000
    most = Counter()
    for task, node, start, _ in runs:
        for name, _ in task.resources[:1]:
            same = [1 for t, n, s, e in runs if n == node and s <= start < e and name in dict(t.resources)]
            most[name, node[:3]] = max(most[name, node[:3]], len(same))
    limits = {("gpu", "gpu"): 3, ("npu", "npu"): 3, ("scratch", "cpu"): 2, ("scratch", "npu"): 1}
    most.pop(("scratch", "gpu"), None)
    assert most == limits


def test_other_images_are_refused():
    with pytest.raises(InputError, match="needs its own images"):
        load_scenario("ilr-sa", settings={"images": {"generator": "dockerhub"}})
