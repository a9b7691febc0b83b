"""The kit of every report: figures and tables, laid out as one page and exported for a paper."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import altair as alt
import pandas as pd
import vl_convert
from markupsafe import Markup

from testbed.report import drawing, text
from testbed.report.templating import render
from workloads.errors import InputError
from workloads.tables import write_table

SHOWN_ROWS = 200
"""Of a table, in the page and in LaTeX. The CSV file has them all."""
_HALF_PAGE = 500
"""Two figures up to this many pixels wide stand side by side."""


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of its files under figures/."""
    title: str
    caption: str
    chart: alt.TopLevelMixin


@dataclass(frozen=True)
class Table:
    """The frame's columns are the header, so give them units. Its index is left out."""

    name: str
    title: str
    frame: pd.DataFrame
    caption: str = ""
    data: pd.DataFrame | None = None
    """For the CSV file, if the frame has numbers made into text such as `12 ± 3`."""


@dataclass(frozen=True)
class Section:
    """A heading, with a paragraph under it."""

    title: str
    text: str = ""


@dataclass(frozen=True)
class Notice:
    """What the reader must know before trusting the numbers, such as a verdict. It stands by the answer."""

    title: str
    lines: Sequence[str] = ()
    tone: Literal["good", "warning", "plain"] = "plain"


Part = Figure | Table | Section | Notice


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _cells(column: "pd.Series[Any]") -> tuple[list[str], bool]:
    """A column as text, and whether it is one of numbers."""
    values = [None if gap else cell for cell, gap in zip(column.tolist(), column.isna(), strict=True)]
    numbers: list[Any] = [cell for cell in values if _is_number(cell)]
    needs = [text.decimals(cell) for cell in numbers if cell] or [0]
    # Points line up, unless the column spans so much that its large numbers would trail noise.
    places = max(needs) if max(needs) - min(needs) <= 1 else None
    if all(float(cell).is_integer() for cell in numbers):
        places = 0
    cells = [text.number(cell, places) if cell is None or _is_number(cell) else str(cell) for cell in values]
    return cells, all(re.match(r"[-+−–<≥≤×\s]*(\d|$)", cell) for cell in cells)


def _export_table(table: Table, figures: Path, stem: str) -> dict[str, Any]:
    frame, header = table.frame, [str(name) for name in table.frame.columns]
    data = frame if table.data is None else table.data
    cells = data.astype(object).where(data.notna(), None).to_numpy()
    write_table(figures / f"{stem}.csv", [str(name) for name in data.columns], cells)
    columns = [_cells(column) for _, column in frame.head(SHOWN_ROWS).items()]
    rows = list(zip(*(cells for cells, _ in columns), strict=True))
    numeric = [is_numeric for _, is_numeric in columns]
    head, *body = (" & ".join(map(text.latex, row)) + r" \\" for row in (header, *rows))
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *([f"% The first {len(rows)} of {len(frame)} rows."] if len(frame) > len(rows) else []),
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""),
    ]
    (figures / f"{stem}.tex").write_text("\n".join(lines), encoding="utf-8")
    return {
        "header": header,
        "rows": rows,
        "numeric": numeric,
        "total": len(frame),
        "narrow": len(header) <= 2,
    }


def _export_figure(figure: Figure, figures: Path, stem: str) -> dict[str, Any]:
    svg = drawing.draw(figure.chart)
    (figures / f"{stem}.svg").write_text(svg, encoding="utf-8")
    (figures / f"{stem}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))
    return {"svg": Markup(drawing.for_page(svg, stem)), "narrow": drawing.width(svg) <= _HALF_PAGE}


def _export(parts: Sequence[Part], figures: Path) -> list[dict[str, Any]]:
    """Writes each part's files. Returns what the template needs of it."""
    blocks: list[dict[str, Any]] = []
    taken: set[tuple[type, str]] = set()
    for part in parts:
        block: dict[str, Any] = {"kind": type(part).__name__, "part": part}
        if isinstance(part, Figure | Table):
            stem = base = re.sub(r"[^a-z0-9_]+", "-", part.name.lower()).strip("-")[:80] or "part"
            while (type(part), stem) in taken:
                stem = f"{base}-{len(taken)}" if stem == base else f"{stem}-2"
            taken.add((type(part), stem))
            block["stem"] = stem
            if isinstance(part, Figure):
                block |= _export_figure(part, figures, stem)
            else:
                block |= _export_table(part, figures, stem)
        blocks.append(block)
    return blocks


def _linked(html: str) -> set[str]:
    return set(re.findall(r'<a href="figures/([\w-]+\.\w+)">', html))


def write_page(
    folder: str | Path,
    title: str,
    answer: str | Sequence[str],
    parts: Sequence[Part],
    *,
    subtitle: str = "",
    numbers: Mapping[str, str] | None = None,
) -> Path:
    """Writes report.html and figures/ under the folder, and returns the page's path.

    `answer` is a paragraph or several, of which the first is the headline. `numbers` are a few labelled
    values to show large under it. All text is plain text, never markup.
    """
    page, figures = Path(folder) / "report.html", Path(folder) / "figures"
    try:
        figures.mkdir(parents=True, exist_ok=True)
        html = render(
            "report.html",
            title=title,
            subtitle=subtitle,
            answer=[answer] if isinstance(answer, str) else answer,
            numbers=numbers or {},
            blocks=_export(parts, figures),
            version=version("edge-testbed"),
        )
        if page.exists():
            # What an earlier report of this folder exported must not pass for part of this one.
            for name in _linked(page.read_text(encoding="utf-8", errors="replace")) - _linked(html):
                (figures / name).unlink(missing_ok=True)
        # In one step: the live page may be serving this folder.
        draft = page.with_name(".report.html.part")
        draft.write_text(html, encoding="utf-8", errors="replace")
        draft.replace(page)
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {error.strerror}") from None
    return page
