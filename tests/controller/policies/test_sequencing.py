from itertools import pairwise, permutations
from math import isqrt
from random import Random

import pytest

from controller.policies._sequencing import groups, held_karp, sequence, shared_bytes
from tests.controller.policies.layered import MB, batch, catalogue, random_batch
from workloads.model import layer_sizes


def value(tasks):
    return sum(shared_bytes(one.image, other.image) for one, other in pairwise(tasks))


def test_worked_values():
    assert (value(batch("PQRS").tasks), value(batch("PRQS").tasks)) == (0, 9 * MB)
    assert sum(value(batch(order).tasks) == 9 * MB for order in permutations("PQRS")) == 8
    for order in permutations("PQRS"):
        assert value(sequence(batch(order).tasks, [2])) == 9 * MB


@pytest.mark.parametrize("seed", range(40))
def test_held_karp_finds_the_first_best_order_of_brute_force(seed):
    rng, count = Random(seed), seed % 8
    weights = [[rng.randint(0, 5) * 10**10 for _ in range(count)] for _ in range(count)]
    best = max(permutations(range(count)), key=lambda order: sum(weights[a][b] for a, b in pairwise(order)))
    assert held_karp(weights) == list(best)


@pytest.mark.parametrize("seed", range(20))
def test_joining_tasks_of_one_image_loses_nothing(seed):
    tasks = random_batch(seed, tasks=6, nodes=1, images=4).tasks
    assert value(sequence(tasks, [])) == max(map(value, permutations(tasks)))


@pytest.mark.parametrize("seed", range(10))
def test_groups_are_those_of_the_papers_rule(seed):
    tasks = random_batch(seed, tasks=10, nodes=1, images=6).tasks
    left, expected = list(tasks), []
    while left:
        first = left.pop(0)
        nearest = sorted(left, key=lambda task: -shared_bytes(first.image, task.image))[:2]
        expected.append([first, *nearest])
        left = [task for task in left if task not in nearest]
    found = [[path[0] for path in group] for group in groups([[task] for task in tasks], 3)]
    assert found == expected
    assert [len(group) for group in found] == [3, 3, 3, 1]


def test_a_tree_of_layers_reaches_the_upper_bound():
    stacks = {"A": "ab", "B": "d", "C": "ac", "D": "de", "E": "a", "F": "abf"}
    images = catalogue(stacks, {"a": 4, "b": 2, "c": 1, "d": 3, "e": 1, "f": 5})
    tasks = batch("ABCDEFAB", images=images).tasks
    bound = sum(task.image.size for task in tasks) - sum(layer_sizes(images.values()).values())
    assert value(sequence(tasks, [])) == bound


@pytest.mark.parametrize(("count", "images"), [(13, 13), (169, 169), (3000, 400), (20_000, 30)])
def test_long_queues_are_ordered_whole(count, images):
    tasks = random_batch(1, tasks=count, nodes=1, images=images).tasks
    ordered = sequence(tasks, [isqrt(count)])
    assert sorted(task.name for task in ordered) == sorted(task.name for task in tasks)
    assert value(ordered) > 1.5 * value(tasks)
