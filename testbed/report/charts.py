"""Charts that several reports share.

Each takes a frame and the names of its columns. A column's name is its axis title, so put the unit in it:
`ACT (s)`. Vega reads dots and brackets in a field's name as a path, so columns are copied under fixed names.
"""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, cast

import altair as alt
import numpy as np
import pandas as pd

from testbed.report import text, theme

_STEPS = 200
"""Points on a distribution's curve: finer than the eye resolves."""


def _fields(frame: pd.DataFrame, **columns: str | None) -> pd.DataFrame:
    data = pd.DataFrame({field: frame[name].to_numpy() for field, name in columns.items() if name})
    for field in {"label", "series"} & set(data.columns):
        data[field] = pd.Series(labels(data[field]), dtype=str)
    return data


def labels(names: Iterable[object]) -> list[str]:
    """Names for an axis or a legend. Vega keys plain JavaScript objects by them, so some need a disguise."""
    inherited = ("constructor", "toString", "toLocaleString", "valueOf", "hasOwnProperty", "isPrototypeOf")
    return [
        name + "\u200b" if name in (*inherited, "propertyIsEnumerable") or name.startswith("__") else name
        for name in map(str, names)
    ]


def _scale(names: Sequence[str], order: Sequence[str] | None, styles: Sequence[Any], rest: Any) -> alt.Scale:
    style = dict(zip(labels(order) if order else names, cycle(styles)))
    return alt.Scale(domain=list(names), range=[style.get(name, rest) for name in names])


def _series(data: pd.DataFrame, order: Sequence[str] | None, *channels: str) -> dict[str, Any]:
    """Encodings that tell the series apart, under one legend. Those that `order` lacks are grey."""
    if "series" not in data:
        return {}
    names = list(data["series"].unique())
    styles: dict[str, tuple[Sequence[Any], Any]] = {
        "color": (theme.PALETTE, theme.GREY),
        "shape": (theme.SHAPES, theme.SHAPES[0]),
        "strokeDash": (theme.DASHES, theme.DASHES[0]),
    }
    legend = alt.Legend(title=None, columns=max(1, 60 // (max(map(len, names), default=0) + 4)))
    return {
        channel: {
            "field": "series",
            "type": "nominal",
            "scale": _scale(names, order, *styles[channel]),
            "legend": legend if channel == "color" or channel == channels[-1] else None,
        }
        for channel in channels
    }


def _layers(data: pd.DataFrame, layers: Sequence[Any], width: int, height: Any) -> alt.LayerChart:
    chart = alt.layer(*layers, data=data).properties(width=width, height=height)
    # Kept apart, or two charts set side by side would mix their colours and legends.
    apart = chart.resolve_scale(color="independent", shape="independent", strokeDash="independent")
    return cast(alt.LayerChart, apart)


def bars(
    frame: pd.DataFrame,
    label: str,
    value: str,
    low: str | None = None,
    high: str | None = None,
    *,
    series: str | None = None,
    order: Sequence[str] | None = None,
    plain: bool = False,
    width: int = theme.COLUMN,
) -> alt.LayerChart:
    """A horizontal bar per row, in the frame's order, with whiskers from `low` to `high`.

    With `series`, each label has a group of bars. `order` fixes which series (or label) gets which colour,
    and `plain` gives all bars the same.
    """
    data = _fields(frame, label=label, value=value, low=low, high=high, series=series or label)
    data["text"] = pd.Series(map(text.number, data["value"]), dtype=str)
    data["edge"] = data[["value", "high"] if high else ["value"]].max(axis=1).clip(lower=0)
    data["tip"] = (data["label"] + ", " if series else "") + data["series"] + ": " + data["text"]
    rows = alt.Y("label:N", title=None, sort=None, axis=alt.Axis(ticks=False, labelPadding=6))
    base = alt.Chart().encode(y=rows, description="tip:N")
    colour = _series(data, order, "color")
    if series:
        base = base.encode(yOffset=alt.YOffset("series:N", sort=None))
    else:
        colour["color"]["legend"] = None
    layers = [
        base.mark_bar().encode(x=alt.X("value:Q", title=value, stack=None), **({} if plain else colour)),
        base.mark_text(align="left", dx=5).encode(x="edge:Q", text="text:N"),
    ]
    if low and high:
        layers.append(base.mark_rule(color=theme.INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"))
    return _layers(data, layers, width, alt.Step(15 if series else 26))


def curves(
    frame: pd.DataFrame,
    x: str,
    y: str,
    series: str | None = None,
    low: str | None = None,
    high: str | None = None,
    *,
    log_x: bool = False,
    log_y: bool = False,
    zero: bool = True,
    order: Sequence[str] | None = None,
    width: int = theme.COLUMN,
    height: int = 230,
) -> alt.LayerChart:
    """A line per series, with a band from `low` to `high`. An `x` of text keeps the frame's order."""
    data = _fields(frame, x=x, y=y, series=series, low=low, high=high)
    few = data["x"].nunique() <= 25
    if pd.api.types.is_numeric_dtype(data["x"]) and not pd.api.types.is_bool_dtype(data["x"]):
        scale = alt.Scale(type="log" if log_x else "linear", zero=False, nice=False, padding=10 * few)
        ticks: dict[str, Any] = (
            {"values": sorted(set(data["x"].tolist()))} if data["x"].nunique() <= 10 else {}
        )
        axis = alt.Axis(format=",~r", labelOverlap="greedy", labelSeparation=4, **ticks)
        across = alt.X("x:Q", title=x, scale=scale, axis=axis)
    else:
        data["x"] = labels(data["x"])
        across = alt.X("x:O", title=x, sort=None, axis=alt.Axis(labelAngle=0 if few else -90))
    data["tip"] = [f"{x} {at}: {text.number(cell)}" for at, cell in zip(data["x"], data["y"], strict=True)]
    scale = alt.Scale(type="log") if log_y else alt.Scale(zero=zero)
    base = alt.Chart().encode(x=across, y=alt.Y("y:Q", title=y, scale=scale))
    layers = [base.mark_line(aria=False).encode(**_series(data, order, "color", "strokeDash"))]
    if low and high:
        band = base.mark_area(opacity=0.16, aria=False).encode(y=alt.Y("low:Q", title=y), y2="high:Q")
        layers.insert(0, band.encode(**_series(data, order, "color")))
    if few:
        points = base.mark_point(filled=True, size=50, opacity=1).encode(description="tip:N")
        layers.append(points.encode(**_series(data, order, "color", "shape")))
    if series:
        # One layer draws the legend; merged, the layers' symbols would be as faint as the band.
        for layer in layers[:-1]:
            for channel in (layer.encoding.color, layer.encoding.strokeDash):
                if channel is not alt.Undefined:
                    channel["legend"] = None
    return _layers(data, layers, width, height)


def distribution(
    frame: pd.DataFrame,
    value: str,
    series: str | None = None,
    *,
    share: str = "Share of tasks (%)",
    order: Sequence[str] | None = None,
    width: int = theme.COLUMN,
) -> alt.LayerChart:
    """The cumulative distribution of a column, for each series. Any number of rows will do."""
    data = _fields(frame, x=value, series=series).dropna()
    steps = [pd.DataFrame({"x": [], "y": []})]
    for name, group in data.groupby("series", sort=False) if series else [("", data)]:
        values = np.sort(group["x"].to_numpy(float))
        if len(values):
            at = np.unique(np.linspace(0, len(values) - 1, _STEPS).round().astype(int))
            curve = {"x": np.r_[values[0], values[at]], "y": np.r_[0, 100 * (at + 1) / len(values)]}
            steps.append(pd.DataFrame(curve | {"series": name} if series else curve))
    data = pd.concat(steps[1:] or steps)
    line = alt.Chart().mark_line(interpolate="step-after", aria=False)
    line = line.encode(x=alt.X("x:Q", title=value), y=alt.Y("y:Q", title=share), order="y:Q")
    return _layers(data, [line.encode(**_series(data, order, "color", "strokeDash"))], width, 230)


def predicted_against_measured(
    frame: pd.DataFrame,
    predicted: str,
    measured: str,
    series: str | None = None,
    label: str | None = None,
    *,
    tolerance: float = 0.05,
    most_points: int = 2000,
    width: int = 300,
) -> alt.LayerChart:
    """A point per row, the diagonal of a perfect prediction, and a band of ± `tolerance` around it.

    Past `most_points`, half the points are the largest misses and the rest an even sample of the others.
    """
    data = _fields(frame, x=measured, y=predicted, series=series, label=label).dropna(subset=["x", "y"])
    ends = np.r_[data["x"], data["y"], 0].astype(float)
    ends = np.array([ends.min(), ends.max() or 1]) * 1.04
    if len(data) > most_points:
        ranked, half = np.argsort(-(data["x"] - data["y"]).abs().to_numpy(), kind="stable"), most_points // 2
        data = data.iloc[np.sort(ranked[np.r_[:half, np.linspace(half, len(data) - 1, half).astype(int)]])]
    data["tip"] = (data["label"] + ": " if label else "") + pd.Series(
        [f"{text.number(y)} against {text.number(x)}" for x, y in zip(data["x"], data["y"], strict=True)],
        index=data.index,
        dtype=str,
    )
    scale = alt.Scale(domain=ends.tolist(), nice=False)
    axes = alt.X("x:Q", title=measured, scale=scale), alt.Y("y:Q", title=predicted, scale=scale)
    guide = pd.DataFrame({"x": ends, "y": ends * (1 - tolerance), "high": ends * (1 + tolerance)})
    band = alt.Chart(guide).mark_area(color=theme.PALE, opacity=0.6, clip=True, aria=False)
    diagonal = alt.Chart(guide.assign(y=ends)).mark_line(color=theme.GREY, strokeWidth=1, aria=False)
    points = alt.Chart().mark_point(filled=True, size=36 if len(data) < 300 else 12, opacity=0.75)
    points = points.encode(*axes, description="tip:N", **_series(data, None, "color", "shape"))
    return _layers(data, [band.encode(*axes, y2="high:Q"), diagonal.encode(*axes), points], width, width)
