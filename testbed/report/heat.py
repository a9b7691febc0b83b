"""A value per node and step of time, as shades: the form that stays legible and small for any run."""

import json
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import altair as alt
import numpy as np
import pandas as pd

from testbed.report import theme
from testbed.report.activity import Grid
from testbed.report.charts import labels

MOST_ROWS = 128
"""Beyond this, a row is the mean of neighbouring nodes."""
_SHADES = 12


def time_axis(field: str, until: float) -> alt.X:
    return alt.X(f"{field}:Q", title="Time (s)", scale=alt.Scale(domain=[0, until], nice=False))


def node_axis(field: str, names: Sequence[str], middles: Sequence[float], rows: float) -> alt.Y:
    """An axis over rows from the top, with each name at its middle. Of many names, every few are shown."""
    every = math.ceil(len(names) / 25)
    names, middles = labels(names[::every]), middles[::every]
    # As JSON the names are string literals of Vega's expressions too, whatever they hold.
    lookup = json.dumps({f"{middle:g}": name for middle, name in zip(middles, names, strict=True)})
    axis = alt.Axis(
        values=list(middles),
        tickCount=len(middles),
        labelExpr=f"({lookup})[datum.value]",
        labelOverlap="greedy",
        labelSeparation=3,
        labelLimit=130,
        labelPadding=6,
        grid=False,
        ticks=False,
        domain=False,
    )
    return alt.Y(f"{field}:Q", title=None, axis=axis, scale=alt.Scale(domain=[rows, 0], nice=False))


def _outlines(shades: Grid, step: float, pitch: float) -> dict[int, str]:
    """An SVG path per shade. A mark per cell would take seconds to draw, and megabytes."""
    paths: dict[int, list[str]] = {}
    tall = pitch - (2 if pitch > 9 else 0)
    for row, cells in enumerate(shades):
        edges = [0, *(np.flatnonzero(np.diff(cells)) + 1).tolist(), len(cells)]
        for begin, end in pairwise(edges):
            if shade := int(cells[begin]):
                wide = (end - begin) * step
                box = f"M{begin * step:g},{row * pitch + (pitch - tall) / 2:g}h{wide:g}v{tall:g}h{-wide:g}z"
                paths.setdefault(shade, []).append(box)
    return {shade: "".join(boxes) for shade, boxes in paths.items()}


def heat_map(
    grid: Grid,
    names: Sequence[str],
    until: float,
    title: str,
    colour: str,
    *,
    top: float | None = None,
    width: int = theme.COLUMN,
    named: bool = True,
) -> alt.LayerChart:
    """White is zero, and the full colour is `top`, or else the greatest value."""
    firsts = np.arange(0, len(names), math.ceil(len(names) / MOST_ROWS))
    grid = np.add.reduceat(grid, firsts) / np.diff([*firsts, len(names)])[:, None]
    top = top or float(grid.max()) or 1.0
    pitch = min(22, max(3, 400 // len(grid)))
    shades = np.where(grid > 0, np.clip(np.round(grid / top * _SHADES), 1, _SHADES), 0)
    outlines = _outlines(shades, width / grid.shape[1], pitch) or {0: "M0,0z"}
    data = pd.DataFrame({"x": 0, "y": 0, "value": [shade / _SHADES * top for shade in outlines]})
    rows = node_axis(
        "y", [names[at] for at in firsts.tolist()], [at + 0.5 for at in range(len(grid))], len(grid)
    )
    legend = alt.Legend(title=title, gradientLength=min(width, 240), gradientThickness=9, tickCount=4)
    scale = alt.Scale(domain=[0, top], range=["white", colour], interpolate="lab", nice=False)
    # At a size of 4, a symbol's path is in pixels.
    cells = alt.Chart(data.assign(path=list(outlines.values()))).mark_point(size=4, opacity=1, aria=False)
    cells = cells.encode(
        x=time_axis("x", until).axis(grid=False, tickCount=max(3, width // 70)),
        y=rows if named else rows.axis(None),
        fill=alt.Fill("value:Q", scale=scale, legend=legend),
        stroke=alt.value(None),
        shape=alt.Shape("path:N", scale=None),
    )
    chart = alt.layer(cells, view=alt.ViewBackground(stroke=theme.PALE))
    return cast(alt.LayerChart, chart.properties(width=width, height=pitch * len(grid)))
