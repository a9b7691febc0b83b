import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from node_agent.uplink import Uplink


def ends(rate, transfers):
    """`transfers` are (begin, size, link), in order of their beginning."""
    uplink, found = Uplink(rate), {}
    for number, (begin, size, link) in enumerate([*transfers, (math.inf, 0, 0)]):
        while (end := uplink.next_end) < begin:
            found[uplink.finish()] = end
        if link:
            uplink.begin(begin, size, link, number)
    return [found[number] for number in range(len(transfers))]


def by_water_filling(rate, transfers):
    """In exact fractions, raising all unsaturated transfers together until the uplink is full."""
    now, left, found = Fraction(0), {at: Fraction(each[1]) for at, each in enumerate(transfers)}, {}
    while left:
        speeds = {at: Fraction(0) for at in left if transfers[at][0] <= now}
        while (rising := [at for at in speeds if speeds[at] < transfers[at][2]]) and sum(
            speeds.values()
        ) < rate:
            spare = (rate - sum(speeds.values())) / len(rising)
            rise = min(spare, *(transfers[at][2] - speeds[at] for at in rising))
            speeds |= {at: speeds[at] + rise for at in rising}
        step = min(left[at] / speeds[at] if at in speeds else transfers[at][0] - now for at in left)
        now += step
        for at, speed in speeds.items():
            left[at] -= speed * step
            if not left[at]:
                found[at] = float(now)
                del left[at]
    return [found[at] for at in range(len(transfers))]


def test_a_slow_link_leaves_its_share_to_the_others():
    # Speeds 2, 4, 4 until 2 s; then 2 and 8 until 4 s; then the slow one is still held by its own link.
    assert ends(10, [(0, 20, 2), (0, 8, 10), (0, 24, 10)]) == pytest.approx([10, 2, 4])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 60), st.integers(1, 12)), max_size=8))
def test_it_agrees_with_water_filling(transfers):
    assert ends(10, sorted(transfers)) == pytest.approx(by_water_filling(10, sorted(transfers)))
