from node_agent.cache import Cache
from workloads.model import Image

A = Image.of("a", [("base", 4), ("a", 2)])
B = Image.of("b", [("base", 4), ("b", 3)])


def test_an_image_becomes_recent_with_its_last_user_and_its_base_most_of_all():
    cache = Cache(10)
    cache.add(A.layers), cache.add({"b": 3})
    cache.upcoming = {A: 2, B: 1}
    assert cache.later_uses() == {"base": 3, "a": 2, "b": 1}
    cache.pin(A), cache.pin(A)
    twin = cache.copy()
    assert (cache.unpin(A), list(cache.layers)) == (False, ["base", "a", "b"])
    assert (cache.unpin(A), list(cache.layers)) == (True, ["b", "a", "base"])
    cache.remove(["b", "a"])
    assert (cache.used, cache.pins, cache.later_uses()) == (4, {}, {"base": 1, "b": 1})
    assert (twin.used, twin.pins, list(twin.layers)) == (9, {A: 2}, ["base", "a", "b"])
