import pytest

from node_agent import events
from node_agent.machine import Behaviour, NodeMachine
from node_agent.player import Costs, Player
from workloads.model import Image, Node, Task

A = Image.of("a", [("base", 40), ("a", 20)])


def player(nodes=1, latency=0.0, **options):
    specs = [Node(f"n{at}", 1, 100, 100, 10, latency=latency) for at in range(nodes)]
    return Player([NodeMachine(spec, Behaviour(), 1, {}) for spec in specs], [], **options)


def task(name="t", **more):
    return Task(name, A, 0, 4, 1, 0, **more)


def times(played):
    """The time of each task's events, and of its report."""
    found = {}
    while played.now < 1000:
        played.advance(1000)
        found |= {f"report {ended.name}": played.now for _, ended in played.reports}
        played.reports.clear()
    return found | {f"{kind} {name}": time for time, kind, _, name, _, _ in events.read(played.log)}


def test_the_ideal_model_is_bytes_over_bandwidth_and_a_round_trip_per_transfer():
    played = player(latency=0.25)
    played.assign(0, [task("1", input=10), task("2")])
    assert times(played) == {
        **{"admit 1": 0, "pull 1": 0, "pulled 1": 6.25, "fetch 1": 6.25, "fetched 1": 7.5, "start 1": 7.5},
        **{"end 1": 11.5, "report 1": 11.5, "admit 2": 11.5, "start 2": 11.5},
        **{"end 2": 15.5, "report 2": 15.5},
    }


def test_each_cost_lands_in_its_phase():
    link = {"pull": 0.5, "layer": 0.25, "least_layer": 30, "link_factor": 2, "unpack_rate": 5}
    costs = Costs(dispatch=1, start=2, overrun=0.5, cpu_speed=0.5, stop=3, report=7, **link)
    played = player(costs=[costs])
    played.assign(0, [task("1", work=4), task("2")])
    found = times(played)
    # The pull: 0.5 + (40 + 30) × 2 / 5 = 28.5, which hides the layers' 2 × 0.25. The burn: 4 / 0.5 + 0.5.
    steps = ["admit 1", "pulled 1", "start 1", "end 1", "admit 2", "report 1", "end 2"]
    assert [found[step] for step in steps] == [1, 29.5, 31.5, 40, 43, 50, 49.5]


def test_nodes_share_the_uplink_but_an_input_with_its_own_channel_does_not():
    played = player(2, uplink=12)
    played.assign(0, [task("1", input=30, input_rate=30)])
    played.advance(3)
    played.assign(1, [task("2")])
    found = times(played)
    # 30 bytes alone, then 30 each at 6 a second, then the second's last 30 at 10.
    assert [found["pulled 1"], found["fetched 1"], found["pulled 2"]] == pytest.approx([8, 9, 11])


def test_a_header_does_not_slow_an_input_on_its_own_channel():
    played = player(costs=[Costs(header=15)])
    played.assign(0, [task("1", input=30, input_rate=30)])
    found = times(played)
    assert found["fetched 1"] - found["pulled 1"] == pytest.approx(1)


def test_playing_a_copy_leaves_the_original():
    played = player()
    played.assign(0, [task("1"), task("2")])
    played.advance(7)
    assert times(played.copy())["end 2"] == 14
    assert (played.now, list(played.running.values())) == (7, [10])
    assert times(played)["end 2"] == 14
