from random import Random

import pytest

from node_agent.channel import Channel
from node_agent.messages import Begin


@pytest.mark.parametrize("seed", range(20))
def test_once_and_in_order_over_a_transport_that_drops_repeats_and_reorders(seed):
    rng, ends = Random(seed), (Channel("run"), Channel("run"))
    sent, heard, wires = ([], []), ([], []), ([], [])
    for step in range(3000):
        now, side = step * 0.1, rng.randrange(2)
        if step < 500 and rng.random() < 0.5:
            sent[side].append(Begin(step))
            ends[side].send(sent[side][-1])
        wires[side].extend([ends[side].outgoing(now)] * rng.choice([0, 1, 1, 2]))
        while wires[side] and rng.random() < 0.8:
            envelope = wires[side].pop(rng.randrange(min(3, len(wires[side]))))
            heard[side].extend(ends[1 - side].incoming(now, envelope))
    assert heard == sent
    assert not any(end.due for end in ends)


def test_a_stalled_receiver_causes_no_resending():
    agent, controller = Channel("run"), Channel("run")
    agent.incoming(0, controller.outgoing(0))
    backlog = []
    for number in range(5000):
        agent.send(Begin(number))
        backlog.append(agent.outgoing(number / 500))
    assert sum(len(envelope.messages) for envelope in backlog) == 5000
    heard = [message.epoch for envelope in backlog for message in controller.incoming(10, envelope)]
    assert heard == list(range(5000))
    agent.incoming(10, controller.outgoing(10))
    assert not agent.due


def test_the_offset_between_clocks_lies_within_the_uncertainty():
    controller, agent = Channel("run"), Channel("run")
    # The agent's clock is an hour ahead. The way there takes 30 ms and the way back 10.
    agent.incoming(3600.030, controller.outgoing(0, ping=True))
    assert agent.due
    controller.incoming(0.040, agent.outgoing(3600.030))
    assert controller.offset == pytest.approx(3600.010)
    assert controller.uncertainty == pytest.approx(0.020)
    # A slower reading does not replace it.
    agent.incoming(3601.5, controller.outgoing(1))
    controller.incoming(1.6, agent.outgoing(3601.5))
    assert controller.offset == pytest.approx(3600.010)
