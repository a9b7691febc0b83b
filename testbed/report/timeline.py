"""The timeline of a run: each task by itself while the eye can tell them apart, else each node's totals."""

import heapq
from itertools import accumulate

import altair as alt
import pandas as pd

from testbed.report import text, theme
from testbed.report.activity import FAILED, INPUT, PHASES, PULL, RUN, WAIT, Activity
from testbed.report.heat import MOST_ROWS, heat_map, node_axis, time_axis
from testbed.report.page import Figure

# From light to dark, so that a grey print keeps them apart.
COLOURS = {WAIT: theme.PALE, PULL: theme.ORANGE, INPUT: theme.PURPLE, RUN: theme.BLUE, FAILED: theme.INK}
MOST_BARS, MOST_LANES = 1500, 320
_BINS, _PANEL = 140, 280


def _lanes(activity: Activity) -> tuple[dict[int, int], list[int]]:
    """Each attempt's lane on its node, and each node's number of lanes. A lane is reused once it is free."""
    spans = activity.spans
    lives = spans.groupby("attempt").agg(node=("node", "first"), begin=("begin", "min"), end=("end", "max"))
    lives["moved"] = spans[spans["phase"] != WAIT].groupby("attempt")["begin"].min()
    lanes: dict[int, int] = {}
    ends: list[list[tuple[float, int]]] = [[] for _ in activity.names]
    for attempt, node, begin, end, _ in lives.sort_values(["begin", "moved"]).itertuples():
        taken = ends[node]
        lanes[attempt] = heapq.heappop(taken)[1] if taken and taken[0][0] <= begin else len(taken)
        heapq.heappush(taken, (end, lanes[attempt]))
    return lanes, [max(1, len(taken)) for taken in ends]


def _bars(activity: Activity, lanes: dict[int, int], counts: list[int], until: float) -> alt.TopLevelMixin:
    spans, images = activity.spans, {task.name: task.image.name for task in activity.scenario.tasks}
    pitch = min(14, max(2, 440 / sum(counts)))
    gap = 2 if pitch > 3 and len(counts) <= 16 else 1
    tops = list(accumulate((count + gap for count in counts), initial=0))
    lane = spans["node"].map(dict(enumerate(tops))) + spans["attempt"].map(lanes) + gap / 2
    data = spans[["begin", "end"]].assign(phase=spans["phase"].astype(str), top=lane + 0.1, bottom=lane + 0.9)
    # A hairline tells apart the runs that follow each other in a lane.
    hairline = until / 500
    data.loc[data["phase"].isin([RUN, FAILED]) & (data["end"] - data["begin"] > 5 * hairline), "end"] -= (
        hairline
    )
    data["tip"] = [
        f"{task} ({images[task]}): {phase}, {text.number(end - begin)} s from {text.number(begin)} s"
        for task, phase, begin, end in spans[["task", "phase", "begin", "end"]].itertuples(index=False)
    ]
    shown = [phase for phase in PHASES if phase in (WAIT, PULL, RUN, *data["phase"])]
    scale = alt.Scale(domain=shown, range=[COLOURS[phase] for phase in shown])
    middles = [top + (count + gap) / 2 for top, count in zip(tops, counts, strict=False)]
    bars = alt.Chart(data).mark_rect()
    bars = bars.encode(
        x=time_axis("begin", until).axis(tickCount=10),
        x2="end:Q",
        y=node_axis("top", activity.names, middles, tops[-1]),
        y2="bottom:Q",
        color=alt.Color("phase:N", scale=scale, title=None),
        description="tip:N",
    )
    rules = alt.Chart(pd.DataFrame({"top": tops[:-1]})).mark_rule(aria=False, strokeWidth=0.5)
    rules = rules.encode(y="top:Q", color=alt.value(theme.GREY if len(counts) <= 16 else theme.PALE))
    return alt.LayerChart(layer=[bars, rules], width=theme.PAGE, height=round(pitch * tops[-1]))


def _shades(activity: Activity, until: float) -> alt.TopLevelMixin:
    def panel(title: str, colour: str, *phases: str, top: float | None = None) -> alt.LayerChart:
        grid = activity.by_node(activity.during(*phases), top or 1, _BINS, until)
        named = WAIT in phases
        return heat_map(grid, activity.names, until, title, colour, top=top, width=_PANEL, named=named)

    panels: alt.HConcatChart = alt.hconcat(
        panel("Wait (tasks)", theme.INK, WAIT),
        panel("Pull (% of the time)", theme.VERMILION, PULL, top=100),
        panel("Run (tasks)", theme.BLUE, RUN, FAILED),
    ).resolve_scale(fill="independent")
    return panels


def timeline(
    activity: Activity, name: str = "timeline", title: str = "Timeline", until: float | None = None
) -> Figure:
    """`until` sets the end of the time axis, for timelines that are to be compared."""
    until = until or activity.until
    if len(activity.spans) <= MOST_BARS and len(activity.names) <= MOST_ROWS:
        lanes, counts = _lanes(activity)
        if sum(counts) <= MOST_LANES:
            caption = (
                "A bar per task, from its dispatch to the node. It waits for resources, for the link, for "
                "another task's pull of its layers, or for its container to start."
            )
            return Figure(name, title, caption, _bars(activity, lanes, counts, until))
    caption = f"Too many tasks to draw one by one: each cell is a mean over {text.number(until / _BINS)} s."
    if len(activity.names) > MOST_ROWS:
        caption += " Each row is the mean of several nodes, and has the name of the first."
    return Figure(name, title, caption, _shades(activity, until))
