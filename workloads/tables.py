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
MAX_CELL = 2**24
"""Characters. The csv module's own limit is too low for a task with 20,000 parents."""
_REMARKS = re.compile(r"|notes?|comments?|remarks?|description|unnamed.*")
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?\s*([A-Za-z/]*)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}(?![\deE])")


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
    return re.sub(r"[\W_]+", "_", title.lower().replace("%", " percent")).strip("_")


def _match(title: str, columns: Collection[str]) -> tuple[str, str] | None:
    """The column that a header cell names, and its unit: `Memory (MB)` and `memory_mb` are (memory, mb)."""
    key = _key(title)
    for name in sorted(columns, key=len, reverse=True):
        if key.replace("_", "") == _key(name).replace("_", ""):
            return name, ""
        if key.startswith(_key(name) + "_"):
            return name, re.sub(r"^((id|name|time|size)(_|$))?(in_)?", "", key[len(_key(name)) + 1 :])
    return None


class _DecimalMarks:
    """Settles `1,250` and `1.250` by the file's other numbers, where commas do not separate cells."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, bool], str] = {}  # by mark, and whether the number is bare
        self._grouped: dict[tuple[str, bool], tuple[int, str]] = {}
        self._points_are_decimal = False

    def with_point(self, cell: str, separator: str, line: int) -> str:
        match = _DECIMAL.fullmatch(cell)
        if not match:
            return cell
        mark, kind = match[1], (match[1], not match[2])
        if not _GROUPED.match(cell):
            self._points_are_decimal |= mark == "."
        elif mark == "," and separator != ";" and not any(seen == "," for seen, _ in self._first):
            return cell
        else:
            self._grouped.setdefault(kind, (line, cell))
        self._points_are_decimal |= separator != ";"
        self._first.setdefault(kind, cell)
        for (mark, bare), (_, doubtful) in self._grouped.items():
            # A spreadsheet rewrites bare numbers and leaves "1.5 GB" alone, so that says nothing about them.
            rival = "," if mark == "." else "."
            if other := self._first.get((rival, True)) or (not bare and self._first.get((rival, False))):
                raise InputError(
                    f'the file also has "{other}", so "{doubtful}" could be thousands or a decimal; '
                    "use one decimal mark and no thousands separator"
                )
        return cell.replace(",", ".")

    def unsettled(self) -> tuple[int, str] | None:
        """The first `1.250` and its line, if nothing else in the file shows that a point is a decimal."""
        doubts = [doubt for (mark, _), doubt in self._grouped.items() if mark == "."]
        return None if self._points_are_decimal else min(doubts, default=None)


class Table:
    """Iterates over a file's rows as dictionaries of parsed cells. Empty cells are left out.

    With `headerless`, a file may also start straight with its rows, in the order of `columns`.
    With `strict`, a column that is neither known nor a remark is refused.
    `where` is a column and a test of its raw cell: rows that fail it are passed over unparsed.
    """

    def __init__(
        self,
        path: Path,
        columns: Mapping[str, Column],
        *,
        max_rows: int | None = None,
        strict: bool = False,
        headerless: bool = False,
        where: tuple[str, Callable[[str], bool]] | None = None,
    ) -> None:
        self.path, self.columns, self.where = path, columns, where
        self.max_rows, self.strict, self.headerless = max_rows, strict, headerless
        self.line = 0
        self._marks = _DecimalMarks()

    def error(self, cause: str) -> InputError:
        """An error about the row that was read last."""
        return InputError(f"{self.path.name} line {self.line}: {cause}")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        with open_text(self.path) as file:
            head = list(islice(file, HEADER_WITHIN))
            try:
                start, separator, titles = self._header(head)
                yield from self._rows(chain(head[start:], file), start, separator, titles)
            except csv.Error as error:
                raise self.error(f"{error}; is a quotation mark left open after this line?") from None
        if doubt := self._marks.unsettled():
            self.line, cell = doubt
            raise self.error(
                f'"{cell}" could be thousands or a decimal in a file with semicolons; '
                f"write {cell.replace('.', '')} or {cell.replace('.', ',')}"
            )

    def _header(self, head: Sequence[str]) -> tuple[int, str, list[str]]:
        """The number of lines before the rows, the separator, and the columns' titles."""
        required = [name for name, column in self.columns.items() if column.required or column.filled]
        nearest: tuple[int, list[str], list[str]] = (0, required, [])
        for index, line in enumerate(head):
            splits = [self._split(line, separator) for separator in SEPARATORS]
            for found, separator, cells in sorted(splits, key=lambda split: -len(split[0])):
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

    def _split(self, line: str, separator: str) -> tuple[set[str], str, list[str]]:
        """The columns that the line names if this is its separator; the separator; and the cells."""
        cells = next(csv.reader([line[:20_000]], delimiter=separator, skipinitialspace=True), [])
        return {match[0] for cell in cells if (match := _match(cell, self.columns))}, separator, cells

    def _layout(self, titles: Sequence[str]) -> list[tuple[int, str, str, Column]]:
        """Each known column's place, name, unit and rules."""
        layout: dict[str, tuple[int, str, str, Column]] = {}
        matches = [(place, title, _match(title, self.columns)) for place, title in enumerate(titles)]
        exact = {place for place, title, match in matches if match and _key(title) == _key(match[0])}
        # Exact titles first, so that `start_error` beside `start` is no second start column.
        matches.sort(key=lambda entry: (entry[0] not in exact, bool(entry[2] and entry[2][1])))
        for place, title, match in matches:
            if match and match[0] not in layout:
                layout[match[0]] = (place, *match, self.columns[match[0]])
            elif match and (self.strict or _key(title) == _key(titles[layout[match[0]][0]])):
                raise self.error(f'two columns give "{match[0]}"; keep one')
            elif self.strict and not _REMARKS.fullmatch(_key(title)):
                hint = closest(_key(title), self.columns) or f" (known: {', '.join(self.columns)})"
                raise self.error(f'unknown column "{title.strip()}"{hint}; remove it or call it "notes"')
        return list(layout.values())

    def _rows(
        self, lines: Iterable[str], start: int, separator: str, titles: list[str]
    ) -> Iterator[dict[str, Any]]:
        layout, width, count = self._layout(titles), len(titles), 0
        tested = next((place for place, name, _, _ in layout if self.where and name == self.where[0]), 0)
        test, past_the_end = self.where and self.where[1], []
        # Only an open quotation mark makes the reader ask for a line past the end before it gives a row.
        ending: Iterator[str] = iter(lambda: past_the_end.append(True), None)
        reader = csv.reader(chain(lines, ending), delimiter=separator, skipinitialspace=True)
        self.line = start
        for cells in reader:
            if past_the_end:
                raise csv.Error("the file ends inside a cell")
            self.line = start + reader.line_num
            if cells == titles or not "".join(cells).strip():
                continue
            if cells[0].startswith("#") and not any(cells[1:]):
                continue
            if test and len(cells) == width and (cell := cells[tested].strip()) and not test(cell):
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
                            cell = self._marks.with_point(cell, separator, self.line)
                        row[name] = column.parse(cell, unit)
                    except InputError as error:
                        raise self.error(f"{name}: {error}") from None
                elif column.filled:
                    raise self.error(f"{name} is empty")
            yield row


def _written(cell: str) -> str:
    # The csv module leaves a lone carriage return unquoted, where it would end the row.
    cell = as_text(cell)
    return cell if "\n" in cell else cell.replace("\r", "\n")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes CSV in which text stays text. None and NaN are empty cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(
            [_written(cell) if type(cell) is str else cell if cell == cell else None for cell in row]
            for row in chain([header], rows)
        )
