import pytest

from node_agent import events
from node_agent.eviction.oiss import Oiss
from testbed import simulate
from tests.controller.policies.layered import MB, batch, catalogue, node


def evicted(order, eviction, cache, sizes):
    """The evictions on one node that runs these one-layer images in turn."""
    images = catalogue({name: name for name in sizes}, sizes)
    log = simulate(batch(order, [node(cache=cache)], images), "round-robin", eviction=eviction).log
    return ["".join(detail) for _, kind, _, _, _, detail in events.read(log) if kind == events.EVICT]


EQUAL = dict.fromkeys("abcdefghijk", 1)


@pytest.mark.parametrize(
    ("eviction", "order", "cache", "sizes", "victims"),
    [
        ("lfu", "aabc", 2, EQUAL, ["b"]),
        ("lfu", "abc", 2, EQUAL, ["a"]),
        # b's count outlives its eviction, so that in the end a, with as many uses and older, goes.
        ("lfu", "aabcbd", 2, EQUAL, ["b", "c", "a"]),
        ("lfu", "aabc", 4, {"a": 1, "b": 3, "c": 1}, ["b"]),
        ("lfu-m", "aabc", 4, {"a": 1, "b": 3, "c": 1}, ["a"]),
        ("lfu", "aaabcde", 2, EQUAL, ["b", "c", "d"]),
        # The clock rises to 1 and 2, so d gets priority 3, as a has, which is older.
        ("faascache", "aaabcde", 2, EQUAL, ["b", "c", "a"]),
        # b's count restarts: it comes back with 2 + 1, below a's 4.
        ("faascache", "aaaabcbd", 2, EQUAL, ["b", "c", "b"]),
        ("rcco", "abcdefghijk", 10, EQUAL, ["ab"]),
        ("rcco", "ab", 10, {"a": 1, "b": 10}, ["a"]),
    ],
)
def test_victims(eviction, order, cache, sizes, victims):
    assert evicted(order, eviction, cache, sizes) == victims


def test_entire_shares_no_layer_and_evicts_the_least_used_image_whole():
    # R needs 1 MB more than is free: all of Q goes, although its top layer would do.
    result = simulate(batch("PPQRPQ", [node(cache=16)]), "round-robin", eviction="entire")
    assert list(result.outcomes.bytes_pulled) == [size * MB for size in (6, 0, 4, 7, 0, 4)]


@pytest.mark.parametrize(("room", "layers"), [(0, ""), (7, "x"), (10, "yz"), (99, "xyz")])
def test_oiss_preloads_the_most_children(room, layers):
    # x has three children, y and z two each; a greedy choice at 10 MB would take x alone.
    stacks = {name: name for name in ("xa", "xb", "xc", "yd", "ye", "zf", "zg")}
    images = catalogue(stacks, {"x": 6, "y": 5, "z": 5} | dict.fromkeys("abcdefg", 1))
    assert "".join(sorted(Oiss.preload(images, room * MB))) == layers


def test_oiss_reports_its_preloaded_bytes_apart():
    # a, b and d have a child each, and all three fit.
    summary = simulate(batch("R", [node(cache=9)]), "round-robin", eviction="oiss").summary
    assert (summary["bytes_preloaded"], summary["bytes_pulled"]) == (9 * MB, 1 * MB)
