import pytest

from node_agent.ledger import Ledger
from workloads.model import Image, Node, Service, Task

IMAGE = Image.of("i", [("l", 1)])


def task(cpu=0.0, memory=0, **more):
    return Task("t", IMAGE, 0, 1, cpu, memory, **more)


@pytest.mark.parametrize("each", [task(cpu=0.1), task(memory=10), task(resources=(("gpu", 0.1),))])
def test_ten_tenths_fit_and_an_eleventh_only_after_one_left(each):
    ledger = Ledger(Node("n", 1, 100, 1, 1, {"gpu": 1}))
    empty = ledger.copy()
    for _ in range(10):
        assert ledger.fits(each)
        ledger.take(each)
    assert not ledger.fits(each) and empty.fits(each)
    ledger.release(each)
    assert ledger.fits(each)


def test_requests_hold_by_the_load_at_their_admission():
    service = Service("s", IMAGE, 1, 10, load_factors=((0, 0.5), (1, 1), (2, 2)))
    ledger = Ledger(Node("n", 4, 100, 1, 1, services=(service,)))
    first, second, third = (task(service=service) for _ in range(3))
    assert (ledger.cpu, ledger.memory, ledger.demand(first)) == (3.5, 95, (0.5, 5))
    ledger.take(first), ledger.take(second)
    assert (ledger.cpu, ledger.held_by(service), ledger.fits(third)) == (1, (3, 30), False)
    ledger.release(first)
    assert ledger.cpu == 2
    ledger.release(second)
    assert (ledger.cpu, ledger.memory, ledger.held_by(service)) == (3.5, 95, (0.5, 5))


def test_what_the_node_lacks_never_fits():
    ledger = Ledger(Node("n", 4, 100, 1, 1))
    assert not ledger.fits(task(resources=(("gpu", 1),)))
    assert not ledger.fits(task(service=Service("s", IMAGE, 0, 0)))
