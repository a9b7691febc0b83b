import pytest

from registry.pacing import latency_cost


@pytest.mark.parametrize(
    ("blobs", "seconds"),
    [([], 0), ([0] * 3, 2), ([0] * 4, 4), ([0] * 12, 8), ([30] + [0] * 11, 5), ([900] * 12, 2)],
)
def test_a_round_trip_for_every_three_blobs_unless_a_large_one_hides_it(blobs, seconds):
    assert latency_cost(2, blobs, rate=10) == seconds
