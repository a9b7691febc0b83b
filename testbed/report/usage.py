"""What the nodes' caches held, and how much of their links and CPUs was used."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from testbed.report import charts, text, theme
from testbed.report.activity import FAILED, INPUT, PULL, RUN, Activity, Grid, binned
from testbed.report.heat import heat_map, time_axis
from testbed.report.page import Figure, Table

_BINS = 170
_NAMED_IMAGES, _NODE_PANELS = 6, 8
_SHARED, _OTHERS = "layers of several images", "other images"


def _steps(series: Mapping[str, Grid], until: float) -> pd.DataFrame:
    """`time`, `series` and `value`, at the steps where any series changes."""
    grid = np.array([[*values, values[-1]] for values in series.values()])
    changed = ~np.isclose(grid[:, 1:-1], grid[:, :-2]).all(axis=0)
    kept = np.flatnonzero([True, *changed, True])
    frames = [
        pd.DataFrame({"time": kept * until / _BINS, "series": name, "rank": rank, "value": values[kept]})
        for rank, (name, values) in enumerate(zip(series, grid, strict=True))
    ]
    return pd.concat(frames)


def _limit(value: float) -> alt.Chart:
    rule: alt.Chart = alt.Chart(pd.DataFrame({"value": [value]})).mark_rule(
        color=theme.INK, strokeDash=[4, 3]
    )
    return rule.encode(y="value:Q")


def _owners(activity: Activity) -> tuple[list[str], list[str], "pd.Series[int]"]:
    """The legend's entries, their colours, and the entry of each stay."""
    owner: dict[str, int] = {}
    images, stays = list(activity.scenario.images.values()), activity.stays
    for place, image in enumerate(images):
        for layer in image.layers:
            owner[layer] = -1 if layer in owner else place
    owners = stays["layer"].map(owner)
    held = ((stays["end"] - stays["begin"]) * stays["bytes"]).groupby(owners).sum()
    named = list(held.drop(-1, errors="ignore").nlargest(_NAMED_IMAGES).index)
    ranks = {place: rank for rank, place in enumerate([-1, *named])}
    names = [_SHARED, *charts.labels(images[place].name for place in named), _OTHERS]
    colours = [theme.GREY, *theme.PALETTE[: len(named)], theme.PALE]
    return names, colours, owners.map(ranks).fillna(len(ranks)).astype(int)


def cache_figures(activity: Activity) -> list[Figure]:
    nodes, stays, until = activity.scenario.nodes, activity.stays, activity.until
    names, colours, entries = _owners(activity)
    cached = activity.by_node(stays, stays["bytes"], _BINS)
    fullest = cached.max()
    used = sorted(set(entries)) or [0]
    scale = alt.Scale(domain=[names[at] for at in used], range=[colours[at] for at in used])

    def panel(places: Sequence[int], title: str, height: int) -> alt.LayerChart:
        here = stays["node"].isin(places)
        grid = binned(stays[here], entries[here], len(names), stays["bytes"][here], until, _BINS)
        capacity, peak = sum(nodes[at].cache for at in places), grid.sum(axis=0).max()
        unit, size = text.byte_unit(fullest * len(places))
        area = alt.Chart(_steps({names[at]: grid[at] / size for at in used}, until))
        area = area.mark_area(interpolate="step-after", aria=False).encode(
            x=time_axis("time", until),
            y=alt.Y("value:Q", title=f"Cached ({unit})", axis=alt.Axis(tickCount=4)),
            color=alt.Color(
                "series:N", scale=scale, legend=alt.Legend(title=None, columns=4, labelLimit=170)
            ),
            order="rank:Q",
        )
        # A cache far larger than what it held would flatten the plot.
        layers = [area, _limit(capacity / size)] if capacity <= 3 * peak else [area]
        heading = alt.Title(f"{title}, {text.size(capacity)}", fontWeight="normal", limit=theme.COLUMN)
        return alt.LayerChart(layer=layers, title=heading, width=theme.COLUMN + 45, height=height)

    caption = "Layers by the image that they belong to. A dashed line is the capacity."
    if len(nodes) <= _NODE_PANELS:
        chart = alt.concat(*(panel([at], node.name, 110) for at, node in enumerate(nodes)), columns=2)
        return [Figure("cache", "Cache contents", caption, chart)]
    capacities = np.array([[max(1, node.cache)] for node in nodes])
    filled = 100 * cached / capacities
    both = alt.hconcat(
        panel(range(len(nodes)), f"All {len(nodes):,} nodes", 260),
        heat_map(filled, activity.names, until, "Cache filled (%)", theme.GREEN, top=100),
        spacing=70,
    ).resolve_scale(color="independent", fill="independent")
    return [Figure("cache", "Cache contents", f"{caption} On the right, each node.", both)]


def _totals(series: Mapping[str, Grid], limit: float, title: str, until: float) -> alt.LayerChart:
    names, legend = list(series), alt.Legend(title=None, columns=3, symbolType="stroke")
    colour = alt.Color("series:N", scale=alt.Scale(domain=names, range=theme.PALETTE), legend=legend)
    dash = alt.StrokeDash("series:N", scale=alt.Scale(domain=names, range=theme.DASHES), legend=legend)
    lines = alt.Chart(_steps(series, until)).mark_line(interpolate="step-after", strokeWidth=1.4, aria=False)
    lines = lines.encode(time_axis("time", until), alt.Y("value:Q", title=title), colour, dash)
    return alt.LayerChart(layer=[lines, _limit(limit)], width=theme.COLUMN, height=170)


def _rates(activity: Activity, phase: str, bins: int) -> Grid:
    """Bytes per second, spread evenly over each transfer."""
    spans = activity.during(phase)
    return activity.by_node(spans, spans["bytes"] / (spans["end"] - spans["begin"]), bins)


def link_figures(activity: Activity) -> list[Figure]:
    scenario, until = activity.scenario, activity.until
    links = np.array([[node.bandwidth] for node in scenario.nodes])
    rates = {"layers": _rates(activity, PULL, _BINS), "inputs": _rates(activity, INPUT, _BINS)}
    limit, limited_by = min((links.sum(), "the sum of the links"), (scenario.uplink or np.inf, "the uplink"))
    unit, size = text.byte_unit(limit)
    series = {name: grid.sum(axis=0) / size for name, grid in rates.items() if name == "layers" or grid.any()}
    share = 100 * (rates["layers"] + rates["inputs"]) / links
    caption = f"Each finished transfer's bytes, spread evenly over its time. The dashed line is {limited_by}."
    return [
        Figure("links", "Link use", caption, _totals(series, limit / size, f"All nodes ({unit}/s)", until)),
        Figure(
            "links-by-node",
            "Link use by node",
            "",
            heat_map(share, activity.names, until, "Share of the link (%)", theme.VERMILION, top=100),
        ),
    ]


def _sampled_cores(activity: Activity) -> Grid:
    """A sample is the mean since the node's sample before it."""
    samples = activity.samples.dropna(subset="cpu_used")
    spans = samples.assign(begin=samples.groupby("node")["time"].shift(fill_value=0), end=samples["time"])
    return activity.by_node(spans, spans["cpu_used"], _BINS)


def cpu_figures(activity: Activity) -> list[Figure]:
    running, quotas, until = activity.during(RUN, FAILED), activity.quotas, activity.until
    cores = np.array([[node.cpu] for node in activity.scenario.nodes])
    grids = {
        "running": activity.by_node(running, running["cores"], _BINS),
        "held": activity.by_node(quotas, quotas["cores"], _BINS),
    }
    caption = "The quotas of running tasks, and those held, which include tasks that wait for their layers."
    if "cpu_used" in activity.samples:
        grids["measured use"] = _sampled_cores(activity)
        caption += " A task that only holds its quota uses none of it."
    totals = _totals(
        {name: grid.sum(axis=0) for name, grid in grids.items()}, cores.sum(), "All nodes (cores)", until
    )
    share = 100 * grids["running"] / cores
    return [
        Figure("cpu", "CPU use", f"{caption} The level dashed line is all cores.", totals),
        Figure(
            "cpu-by-node",
            "CPU use by node",
            "",
            heat_map(share, activity.names, until, "Running tasks' quotas (%)", theme.BLUE, top=100),
        ),
    ]


def node_table(activity: Activity, tasks: pd.DataFrame) -> Table:
    nodes, running, until = activity.scenario.nodes, activity.during(RUN, FAILED), activity.until
    done = tasks[tasks["status"] == "done"].groupby("node")["end"]
    cores = activity.by_node(running, running["cores"], 1)[:, 0]
    frame = pd.DataFrame(
        {
            "Node": activity.names,
            "Tasks done": done.size().reindex(activity.names, fill_value=0).to_numpy(),
            "Last end (s)": done.max().reindex(activity.names).to_numpy(),
            "Pulled (MB)": _rates(activity, PULL, 1)[:, 0] * until / 1e6,
            "Evicted (MB)": [activity.evicted[at] / 1e6 for at in range(len(nodes))],
            "Pulling (%)": activity.by_node(activity.during(PULL), 100, 1)[:, 0],
            "CPU running (%)": 100 * cores / [node.cpu for node in nodes],
        }
    )
    for field, title in (("memory_used", "Peak memory (MB)"), ("disk_used", "Peak real disk (MB)")):
        if field in activity.samples:
            frame[title] = activity.samples.groupby("node")[field].max() / 1e6
    if activity.downs:
        frame["Lost at (s)"] = pd.Series(activity.downs)
    return Table("nodes", "Nodes", frame, "Shares are of the whole run.")
