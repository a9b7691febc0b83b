"""The one look of every figure."""

from typing import Any

# Okabe and Ito's colours, which stay apart under every common form of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#1f2933", "#7b8794", "#d3d9df"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, GREY, "#882255", "#999933"]

# Series differ in shape and dash too, so that they survive a grey print.
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right"]
DASHES = [[1, 0], [7, 3], [2, 2], [8, 3, 2, 3], [4, 4], [12, 3], [5, 2, 1, 2, 1, 2]]

COLUMN, PAGE = 340, 860
"""Widths of a plotting area, in pixels: for one column of a paper, and for both."""

_TEXT = {"labelFontSize": 12, "titleFontSize": 12, "labelColor": INK, "titleColor": INK}
CONFIG: dict[str, Any] = {
    # vl-convert carries Liberation Sans, and Arial has the same metrics, so the layout holds everywhere.
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "white",
    "view": {"stroke": None, "continuousWidth": COLUMN, "continuousHeight": 230},
    "range": {"category": PALETTE, "symbol": SHAPES, "ramp": {"scheme": "blues"}},
    "mark": {"color": BLUE},
    "line": {"strokeWidth": 1.8},
    "text": {"color": INK, "fontSize": 11},
    "axis": {
        **_TEXT,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelLimit": 220,
        "gridColor": "#e9edf1",
        "domainColor": GREY,
        "tickColor": GREY,
    },
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 4, "labelFlush": False},
    "legend": {**_TEXT, "orient": "top", "labelLimit": 260, "titleFontWeight": "normal", "offset": 8},
    "header": {**_TEXT, "titleFontWeight": "normal"},
    "title": {"fontSize": 13, "color": INK, "anchor": "start"},
}
