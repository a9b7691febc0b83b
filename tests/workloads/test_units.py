import pytest

from workloads import units
from workloads.errors import InputError

READINGS = {
    units.size: {
        **{"512 MB": 512_000_000, "512Mi": 536_870_912, "1.5 GiB": 1_610_612_736, "2 kb": 2000, 0: 0},
        **{"1,5 GB": 1_500_000_000, "1,234,567 B": 1_234_567, "1.234.567 bytes": 1_234_567, "1e3 B": 1000},
        **{"1 234 567 B": 1_234_567, "1\xa0000 kB": 10**6, "1'000 kB": 10**6, "27.0 B": 27},
    },
    units.rate: {"1 Gbps": 125e6, "125 MB/s": 125e6, "100 Mbit/s": 12.5e6, "8 Mb/s": 1e6, "1 MiB/s": 2**20},
    units.seconds: {5: 5, "250 ms": 0.25, "2 min": 120, "1h": 3600, "1,234.5": 1234.5, "1.234,5": 1234.5},
    units.cores: {"500m": 0.5, 2: 2, "0,25": 0.25, "0,125": 0.125, ".5": 0.5, "2 cores": 2},
    units.fraction: {"1%": 0.01, 0.5: 0.5},
    units.amount: {2: 2, "6 GB": 6e9},
}
REFUSALS = {
    units.size: {
        **{512: "needs a unit", "512m": "unknown unit", "5 MB/s": "unknown unit", "-1 MB": "negative"},
        **{"1,250 MB": "1250 or 1.250", "1.250 B": "whole number", "27.000 B": "whole number"},
    },
    units.rate: {5: "needs a unit", "5 MB": "unknown unit", "5 mb/s": "bits or bytes", "5 MBPS": "bits or"},
    units.seconds: {
        "5 m": "unknown unit",
        "nan": "finite",
        "inf": "finite",
        "1e400": "finite",
        10**400: "finite",
    },
    units.number: {
        True: "expected a number",
        None: "expected a number",
        "1.2.3": "not a number",
        "": "not a",
    },
    units.fraction: {5: "above 1"},
}


def cases(table):
    return [(read, *case) for read, examples in table.items() for case in examples.items()]


@pytest.mark.parametrize(("read", "typed", "value"), cases(READINGS))
def test_what_people_type(read, typed, value):
    assert read(typed) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(("read", "typed", "words"), cases(REFUSALS), ids=lambda case: str(case)[:20])
def test_what_is_wrong_or_ambiguous(read, typed, words):
    with pytest.raises(InputError, match=words):
        read(typed)


def test_a_cells_unit_wins_over_the_headers():
    assert (units.size("3", "mb"), units.size("3 kB", "mb")) == (3_000_000, 3000)
