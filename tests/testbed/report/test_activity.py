import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import testbed
from node_agent import events
from testbed.report import drawing
from testbed.report.activity import Activity, binned
from testbed.report.heat import heat_map
from testbed.report.timeline import timeline
from testbed.report.usage import node_table
from tests.testbed.report.small import MB, two_tasks


def rows(frame, *columns):
    return sorted(map(tuple, frame[list(columns)].to_numpy().tolist()))


@pytest.fixture(scope="module")
def result():
    return testbed.simulate(two_tasks(), "round-robin")


def test_phases_quotas_and_stays_are_those_worked_out_by_hand(result):
    activity = Activity(result)
    assert rows(activity.spans, "task", "begin", "end", "phase", "bytes") == [
        ("t1", 0, 2, "pull", 20 * MB),
        ("t1", 2, 5, "run", 0),
        ("t2", 0, 5, "wait", 0),
        ("t2", 5, 8, "pull", 30 * MB),
        ("t2", 8, 10, "run", 0),
    ]
    assert rows(activity.quotas, "begin", "end", "cores") == [(0, 5, 1), (5, 10, 1)]
    assert rows(activity.stays, "layer", "begin", "end") == [("a", 2, 5), ("b", 8, 10), ("base", 2, 10)]
    assert node_table(activity, result.tasks).frame.iloc[0].tolist() == pytest.approx(
        ["n", 2, 10, 50, 10, 50, 50]
    )


def test_a_lost_node_ends_its_attempts_and_empties_its_cache(result):
    log = [field for event in events.read(result.log) if event[0] <= 2 for field in event]
    log += (3, events.DOWN, "n", None, 0, None, 3, events.LOST, "n", "t1", 1, None)
    log += (3, events.LOST, "n", "t2", 1, None, 9, events.STOP, None, None, 0, "no node is left")
    activity = Activity(replace(result, log=log))
    assert rows(activity.spans, "task", "end", "phase") == [
        ("t1", 2, "pull"),
        ("t1", 3, "wasted run"),
        ("t2", 3, "wait"),
    ]
    assert set(activity.stays["end"]) == {3}


def test_a_failed_pull_leaves_nothing_in_the_cache(result):
    log = [field for event in events.read(result.log) if event[0] == 0 for field in event]
    log += (1, events.PULLED, "n", "t1", 1, None, 1, events.END, "n", "t1", 1, "failed")
    assert Activity(replace(result, log=log)).stays.empty


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-5, 70), st.integers(0, 40), st.integers(1, 9))))
def test_binned_means_agree_with_counting_second_by_second(intervals):
    seconds = np.zeros((2, 60))
    for row, begin, length, weight in intervals:
        seconds[row, max(0, begin) : max(0, begin + length)] += weight
    frame = pd.DataFrame(intervals, columns=["row", "begin", "length", "weight"])
    frame["end"] = frame["begin"] + frame["length"]
    assert binned(frame, frame["row"], 2, frame["weight"], 60, 5) == pytest.approx(
        seconds.reshape(2, 5, 12).mean(2)
    )


def test_tasks_that_overlap_have_lanes_of_their_own(result):
    bars = timeline(Activity(result)).chart.layer[0].data
    assert bars.groupby(bars["tip"].str[:2])["top"].unique().map(len).tolist() == [1, 1]
    assert bars["top"].nunique() == 2


def test_a_heat_maps_cell_is_drawn_at_its_node_and_time():
    grid = np.array([[0, 0, 0, 0], [0, 0, 5.0, 0]])
    svg = drawing.draw(heat_map(grid, ["first", "second"], 8, "v", "#000000", width=400))
    (outline,) = re.findall(r'<path transform="translate\(0,0\)" d="([^"]*)" fill="rgb\(0, 0, 0\)"', svg)
    corners = [tuple(map(float, pair)) for pair in re.findall(r"([\d.]+),([\d.]+)", outline)]
    assert (min(corners), max(corners)) == ((200, 23), (300, 43))
    assert ">first<" in svg and ">second<" in svg
