"""Each threshold, from both sides."""

import pytest

from testbed import verdict
from testbed.transfers import Transfer


def fires(reasons):
    return bool(list(reasons))


@pytest.mark.parametrize(("key", "below", "at"), [("host_busy", 0.89, 0.9), ("host_iowait", 0.29, 0.3)])
def test_saturation(key, below, at):
    def node(level, hot, total):
        calm = {"host_busy": 0, "host_iowait": 0}
        return {"n": [calm | {key: level}] * hot + [calm] * (total - hot)}

    assert fires(verdict.saturation(node(at, 21, 100)))
    assert not fires(verdict.saturation(node(at, 20, 100)))
    assert not fires(verdict.saturation(node(below, 100, 100)))
    assert fires(verdict.saturation(node(at, 3, 3)))
    assert not fires(verdict.saturation(node(at, 2, 2)))


def test_slow_starts():
    assert fires(verdict.slow_starts([0.01, 0.26, 0.26]))
    assert not fires(verdict.slow_starts([0.01, 0.24, 9]))


@pytest.mark.parametrize(("took", "off"), [(10.51, False), (10.52, True), (9.5, False), (9.49, True)])
def test_link_rate(took, off):
    pull = Transfer("n", 0, [10**7], radio=False, seconds=took, ideal=10)
    assert fires(verdict.link_rates([pull], {"n": 0})) == off


def test_fixed_costs_are_not_held_against_a_link():
    assert not fires(verdict.link_rates([Transfer("n", 0, [100] * 5, False, 0.02, 0.001)], {"n": 0}))
    assert fires(verdict.link_rates([Transfer("n", 0, [100] * 5, False, 0.03, 0.001)], {"n": 0}))


@pytest.mark.parametrize(
    ("counted", "off"), [(950_000, False), (949_000, True), (1_052_000, False), (1_053_000, True), (0, True)]
)
def test_link_counts(counted, off):
    pull = Transfer("n", 0, [10**6], radio=False, seconds=1, ideal=1)
    assert fires(verdict.link_counts([pull], {"n": {"payload_bytes": counted}})) == off


def test_quotas():
    good, near, bad = (1, 10, 10), (1, 10, 11), (1, 10, 11.1)
    assert not fires(verdict.quotas([near] * 10))
    assert not fires(verdict.quotas([good] * 9 + [bad]))
    assert fires(verdict.quotas([good] * 8 + [bad] * 2))
    assert fires(verdict.quotas([(1, 10, 8.9)]))


def test_clocks():
    assert fires(verdict.clocks(0.11, 10))
    assert not fires(verdict.clocks(0.09, 10))
    assert fires(verdict.clocks(0.006, 0.1))
    assert not fires(verdict.clocks(0.004, 0.1))


@pytest.mark.parametrize(("free", "suspect"), [(999_999, True), (1_000_000, False)])
def test_a_full_disk(free, suspect):
    assert fires(verdict.full_disks({"n": [{"disk_free": 10**9}, {"disk_free": free}]})) == suspect
