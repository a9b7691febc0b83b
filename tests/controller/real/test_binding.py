from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.real.binding import Unbound, bind
from controller.real.crew import objection_to
from node_agent.messages import PROTOCOL, Status
from workloads.model import Node

HOSTS = {"a": ["gpu", "wifi"], "b": ["wifi"], "c": []}


def nodes(*wishes):
    return [
        Node(f"n{at}", 1, 1, 1, 1, host=host, labels=tuple(labels))
        for at, (host, labels) in enumerate(wishes)
    ]


def test_an_early_node_leaves_the_host_that_a_later_one_needs():
    assert bind(nodes((None, []), (None, ["wifi"]), (None, ["gpu"])), HOSTS) == ["c", "b", "a"]


LABELS = st.lists(st.sampled_from("xy"), unique=True)


@given(
    st.lists(st.tuples(st.sampled_from([None, None, None, *"abcde"]), LABELS), min_size=1, max_size=4),
    st.dictionaries(st.sampled_from("abcde"), LABELS),
)
def test_it_finds_a_way_whenever_brute_force_does(wishes, hosts):
    ways = [
        list(way)
        for way in permutations(hosts, len(wishes))
        if all(
            h in (None, at) and set(labels) <= set(hosts[at])
            for (h, labels), at in zip(wishes, way, strict=True)
        )
    ]
    if ways:
        assert bind(nodes(*wishes), hosts) in ways
    else:
        with pytest.raises(Unbound):
            bind(nodes(*wishes), hosts)


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ([("aa", [])], 'node "n0" needs host "aa" (closest: "a"), and the hosts are a, b, c'),
        ([("c", ["gpu"])], 'node "n0" needs the labels gpu, and "c" has none'),
        ([(None, ["tpu"])], "needs one host with the labels tpu; the hosts' labels are gpu, wifi"),
        ([("a", []), (None, ["gpu"])], "can be played only by a, which other nodes need"),
        ([(None, [])] * 4, "the scenario has 4 nodes, and there are hosts for 3"),
    ],
)
def test_a_refusal_says_why(wishes, message):
    with pytest.raises(Unbound) as refusal:
        bind(nodes(*wishes), HOSTS)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("protocol", "version", "accepted"),
    [
        (PROTOCOL, "1.0+abc", True),
        (PROTOCOL, "1.0", True),
        (PROTOCOL, "1.0+def", False),
        (PROTOCOL, "0.9", False),
        (PROTOCOL + 1, "1.0+abc", False),
    ],
)
def test_another_version_is_refused(protocol, version, accepted):
    objection = objection_to(Status(protocol=protocol, version=version), "1.0+abc")
    assert objection is None if accepted else version in objection and "testbed lab upgrade" in objection
