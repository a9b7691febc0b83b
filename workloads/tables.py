"""The one reader and writer of tables: CSV as people and spreadsheets really save it."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from workloads.errors import InputError, closest

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
"""Lines of titles and notes that may stand above the header."""
_REMARKS = re.compile(r"|notes?|comments?|remarks?|description|unnamed.*")
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?\s*[A-Za-z/]*")


def text(cell: str, unit: str = "") -> str:
    """A cell that is a name, less the apostrophe that `as_text` gave it."""
    return cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell


def as_text(value: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return "'" + value if _FORMULA.match(value) else value


@dataclass(frozen=True)
class Column:
    parse: Callable[[str, str], Any] = text
    """Takes a cell that is not empty, and the unit that the header gave."""
    required: bool = False
    """The header must have it."""
    filled: bool = False
    """The header must have it, and no cell may be empty."""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a file of the user's. What goes wrong while it is read becomes an InputError."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name}: the file is not UTF-8 text; save it as UTF-8") from None


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "_", title.lower()).strip("_")


def _match(title: str, columns: Collection[str]) -> tuple[str, str] | None:
    """The column that a header cell names, and its unit: `Memory (MB)` and `memory_mb` are (memory, mb)."""
    key = _key(title)
    for name in sorted(columns, key=len, reverse=True):
        if key.replace("_", "") == _key(name).replace("_", ""):
            return name, ""
        if key.startswith(_key(name) + "_"):
            unit = key[len(_key(name)) + 1 :].removeprefix("in_")
            return name, "" if unit in ("id", "name") else unit
    return None


class Table:
    """Iterates over a file's rows as dictionaries of parsed cells. Empty cells are left out.

    With `headerless`, a file may also start straight with its rows, in the order of `columns`.
    With `strict`, a column that is neither known nor a remark is refused.
    """

    def __init__(
        self,
        path: Path,
        columns: Mapping[str, Column],
        *,
        max_rows: int | None = None,
        strict: bool = False,
        headerless: bool = False,
    ) -> None:
        self.path, self.columns = path, columns
        self.max_rows, self.strict, self.headerless = max_rows, strict, headerless
        self.line = 0
        self._first_decimal: dict[str, str] = {}

    def error(self, cause: str) -> InputError:
        """An error about the row that was read last."""
        return InputError(f"{self.path.name} line {self.line}: {cause}")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with open_text(self.path) as file:
            head = list(islice(file, HEADER_WITHIN))
            try:
                start, separator, titles = self._header(head)
                yield from self._rows(chain(head[start:], file), start, separator, titles)
            except csv.Error as error:
                raise self.error(f"{error}; is a quotation mark left open after this line?") from None

    def _header(self, head: Sequence[str]) -> tuple[int, str, list[str]]:
        """The number of lines before the rows, the separator, and the columns' titles."""
        required = [name for name, column in self.columns.items() if column.required or column.filled]
        nearest: tuple[int, list[str], list[str]] = (0, required, [])
        for index, line in enumerate(head):
            for separator in SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                found = {match[0] for cell in cells if (match := _match(cell, self.columns))}
                missing = [name for name in required if name not in found]
                if not missing:
                    self.line = index + 1
                    return index + 1, separator, cells
                if self.headerless and not found and len(cells) >= len(self.columns) and any(cells[1:]):
                    return index, separator, list(self.columns)
                if len(missing) < len(nearest[1]):
                    nearest = index + 1, missing, cells
        self.line, missing, cells = nearest
        if not cells:
            raise InputError(f"{self.path.name}: found no header with the columns {', '.join(required)}")
        raise self.error(f'the header has no column "{missing[0]}"{closest(missing[0], map(_key, cells))}')

    def _layout(self, titles: Sequence[str]) -> list[tuple[int, str, str, Column]]:
        """Each known column's place, name, unit and rules."""
        layout: dict[str, tuple[int, str, str, Column]] = {}
        matches = [(place, title, _match(title, self.columns)) for place, title in enumerate(titles)]
        # Exact titles first, so that `start_error` beside `start` is no second start column.
        for place, title, match in sorted(matches, key=lambda entry: bool(entry[2] and entry[2][1])):
            if match and match[0] not in layout:
                layout[match[0]] = (place, *match, self.columns[match[0]])
            elif match and (self.strict or match[1] == layout[match[0]][2]):
                raise self.error(f'two columns give "{match[0]}"; keep one')
            elif self.strict and not _REMARKS.fullmatch(_key(title)):
                hint = closest(_key(title), self.columns) or f" (known: {', '.join(self.columns)})"
                raise self.error(f'unknown column "{title.strip()}"{hint}; remove it or call it "notes"')
        return list(layout.values())

    def _rows(
        self, lines: Iterable[str], start: int, separator: str, titles: list[str]
    ) -> Iterator[dict[str, Any]]:
        layout, width, count = self._layout(titles), len(titles), 0
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            self.line = start + reader.line_num
            if cells == titles or not "".join(cells).strip():
                continue
            if cells[0].startswith("#") and not any(cells[1:]):
                continue
            count += 1
            if self.max_rows is not None and count > self.max_rows:
                raise self.error(f"more than {self.max_rows:,} rows, which is the limit")
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise self.error(
                        f"{len(cells)} cells under {width} columns; "
                        f"put quotation marks around a cell that holds {separator!r}"
                    )
                cells += [""] * (width - len(cells))
            row = {}
            for place, name, unit, column in layout:
                if cell := cells[place].strip():
                    try:
                        if separator != "," and column.parse is not text:
                            cell = self._with_decimal_point(cell, separator)
                        row[name] = column.parse(cell, unit)
                    except InputError as error:
                        raise self.error(f"{name}: {error}") from None
                elif column.filled:
                    raise self.error(f"{name} is empty")
            yield row

    def _with_decimal_point(self, cell: str, separator: str) -> str:
        """Settles `1,250`: a decimal in a semicolon file, unless the file also has decimal points."""
        match = _DECIMAL.fullmatch(cell)
        if not match:
            return cell
        grouped = re.match(r"[1-9]\d{0,2}[.,]\d{3}(?!\d)", cell) is not None
        seen = self._first_decimal
        if grouped and match[1] == "," and separator != ";" and "," not in seen:
            return cell
        seen.setdefault(match[1], cell)
        if grouped:
            seen.setdefault("grouped", cell)
        if len(seen) == 3:
            raise InputError(
                f'the file has both "{seen["."]}" and "{seen[","]}", so "{seen["grouped"]}" could be '
                "thousands or a decimal; use one decimal mark and no thousands separator"
            )
        return cell.replace(",", ".")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes CSV in which text stays text. None and NaN are empty cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(
            [as_text(cell) if type(cell) is str else cell if cell == cell else None for cell in row]
            for row in chain([header], rows)
        )
