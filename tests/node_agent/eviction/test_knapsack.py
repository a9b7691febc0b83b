from dataclasses import replace
from itertools import combinations
from random import Random

import pytest

from node_agent.cache import Cache
from node_agent.eviction.knapsack import Knapsack
from testbed import simulate
from tests.controller.policies.layered import node, random_batch
from workloads.model import Image, Node


def kept(layers, room, held=()):
    """What stays of these {name: (size, later uses)} when the layers outside `held` must fit in `room`."""
    cache = Cache(10**15)
    cache.add({name: size for name, (size, _) in layers.items()})
    cache.upcoming = {Image.of(name, [(name, size)]): uses for name, (size, uses) in layers.items() if uses}
    needed = sum(size for name, (size, _) in layers.items() if name not in held) - room
    victims = Knapsack(Node("n", 1, 1, cache.capacity, 1), Random(0)).victims(cache, held, needed, 0)
    assert len(set(victims)) == len(victims)
    return [name for name in layers if name not in victims]


def worth(layers, names):
    return sum(layers[name][0] * layers[name][1] for name in names), sum(layers[name][0] for name in names)


def test_worked_example():
    layers = {"x": (6, 3), "y": (5, 3), "z": (5, 2)}
    assert kept(layers, 10) == ["y", "z"]
    assert worth(layers, "yz") == (25, 10)


def test_layers_in_use_stay_and_worthless_ones_fill_what_room_is_left():
    assert kept({"held": (9, 0), "x": (6, 0), "y": (5, 0), "z": (4, 0)}, 9, {"held"}) == ["held", "y", "z"]


def test_of_equal_layers_the_least_recently_used_goes():
    assert kept({"old": (5, 1), "new": (5, 1)}, 5) == ["new"]


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_brute_force_up_to_twelve_layers(seed):
    rng = Random(seed)
    most = rng.choice([9, 10**9])
    layers = {f"l{at}": (rng.randint(1, most), rng.choice([0, 0, 1, 2, 7])) for at in range(seed % 12 + 1)}
    room = rng.randrange(worth(layers, layers)[1])
    subsets = (worth(layers, names) for size in range(13) for names in combinations(layers, size))
    assert worth(layers, kept(layers, room)) == max(one for one in subsets if one[1] <= room)


@pytest.mark.parametrize("count", [13, 100, 5000])
def test_large_caches_stay_within_one_layer_of_the_fractional_optimum(count):
    rng = Random(count)
    layers = {f"l{at}": (rng.randint(1, 10**8), rng.randint(0, 4)) for at in range(count)}
    room = left = worth(layers, layers)[1] // 3
    bound = 0
    for size, uses in sorted(layers.values(), key=lambda layer: -layer[1]):
        bound += min(size, left) * uses
        left -= min(size, left)
    value, size = worth(layers, kept(layers, room))
    assert size <= room
    assert value >= bound - max(size * uses for size, uses in layers.values())


@pytest.mark.parametrize("gap", [0, 1, 6])
def test_its_running_count_of_later_uses_is_the_queues(monkeypatch, gap):
    agreed, victims = [], Knapsack.victims

    def watched(rule, cache, *rest):
        chosen = victims(rule, cache, *rest)
        agreed.append({layer: uses for layer, uses in rule._uses.items() if uses} == cache.later_uses())
        return chosen

    monkeypatch.setattr(Knapsack, "victims", watched)
    scenario = random_batch(3, tasks=200, nodes=1, images=30)
    tasks = [replace(task, arrival=at // 10 * 10 * gap) for at, task in enumerate(scenario.tasks)]
    simulate(replace(scenario, nodes=[node(cpu=2, cache=27)], tasks=tasks), "random", eviction="knapsack")
    assert len(agreed) > 20
    assert all(agreed)
