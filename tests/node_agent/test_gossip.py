"""Peers' news over a broker that drops and repeats messages."""

from random import Random

import pytest

from node_agent.gossip import Gossiper
from node_agent.machine import Behaviour, NodeMachine
from node_agent.peer import Charter, Peer, Rules
from workloads.model import Image, Node, Task
from workloads.sharing import Sharing

IMAGE = Image.of("i", [("l", 1)])
TASKS = [Task(f"t{number}", IMAGE, 0, 1, 1, 1) for number in range(30)]
NAMES = ("a", "b", "c")


def group(run="run"):
    sent, members, charter = [], {}, Charter(Rules(None), NAMES, Sharing(), 1, 10)
    for name in NAMES:
        peer = Peer(NodeMachine(Node(name, 1, 1, 1, 1), Behaviour(), 1, {}), charter, TASKS, 0)

        def publish(payload, name=name):
            sent.append((f"node/{name}/peers", payload))

        members[name] = peer, Gossiper(peer, run, {f"node/{n}": n for n in NAMES}, 1, publish)
    return members, sent


def work(peer, gossiper):
    (task,) = peer.choose(0)
    peer.ended(0, task, "done")
    gossiper.tell()
    return task.name


@pytest.mark.parametrize("seed", range(10))
def test_one_round_of_heartbeats_fills_every_gap(seed):
    (members, sent), rng = group(), Random(seed)

    def deliver(copies):
        while sent:
            message = sent.pop(0)
            for _, gossiper in members.values():
                for _ in range(rng.choice(copies)):
                    gossiper.overhear(*message)

    done = set()
    for _ in range(20):
        done.add(work(*members[rng.choice(NAMES)]))
        deliver([0, 0, 1, 2])
    for _, gossiper in members.values():
        gossiper.tell(always=True)
    deliver([1])
    for peer, _ in members.values():
        assert {task.name for task in TASKS if peer.accounts.ended(task.name)} == done
        assert peer.accounts.heard == {name: len(members[name][0].news) for name in NAMES}


def test_news_of_another_run_a_stranger_or_a_lost_life_is_ignored():
    (members, sent), (others, elsewhere) = group(), group("another")
    peer, gossiper = members["a"]
    work(*others["b"])
    task = work(*members["b"])
    assert not gossiper.overhear(*elsewhere[0])
    assert not gossiper.overhear("node/stranger/peers", sent[0][1])
    assert not gossiper.overhear("node/b/peers", b"{")
    assert gossiper.overhear(*sent[0]) and peer.accounts.ended(task)
    # The controller never heard of that result, so the task must run again.
    peer.forget("b", {})
    assert not gossiper.overhear(*sent[0]) and not peer.accounts.ended(task)
