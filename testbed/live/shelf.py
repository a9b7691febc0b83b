"""The finished reports under a directory: all of it that the live page ever serves."""

import html
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

PAGE = "report.html"
TYPES = {
    ".html": "text/html; charset=utf-8",
    ".svg": "image/svg+xml",
    ".pdf": "application/pdf",
    ".csv": "text/csv; charset=utf-8",
    ".tex": "text/plain; charset=utf-8",
}
MOST_LISTED = 100
_DEPTH = 3
_KEEP_SECONDS = 3
"""A listing is reused this long: the machine may be timing a run."""


@dataclass(frozen=True)
class Report:
    path: str
    """Of its directory, from the shelf's."""
    title: str
    answer: str
    written: float


class Shelf:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._listed: tuple[float, list[Report]] | None = None

    def find(self, name: str) -> Path | None:
        """The file of this relative name, if it is a report or one of its exports."""
        path = self._root / name
        try:
            # Equal only if there is no `..` and no link on the way.
            if path.resolve() != path or not path.is_relative_to(self._root) or not path.is_file():
                return None
        except (OSError, ValueError, RuntimeError):
            return None
        exported = path.parent.name == "figures" and (path.parent.parent / PAGE).is_file()
        return path if path.name == PAGE or (exported and path.suffix in TYPES.keys() - {".html"}) else None

    def reports(self) -> list[Report]:
        """The newest first."""
        if self._listed is None or time.monotonic() - self._listed[0] > _KEEP_SECONDS:
            found = [report for folder in self._folders() if (report := self._describe(folder))]
            self._listed = time.monotonic(), sorted(found, key=lambda report: -report.written)
        return self._listed[1]

    def _folders(self) -> list[Path]:
        """Those that have a report, but not the runs inside a comparison that has one."""
        found = []
        for name, folders, files in os.walk(self._root):
            depth = len(Path(name).relative_to(self._root).parts)
            if PAGE in files:
                found.append(Path(name))
            if depth and (PAGE in files or depth >= _DEPTH):
                folders.clear()
        return found

    def _describe(self, folder: Path) -> Report | None:
        relative = folder.relative_to(self._root).as_posix()
        if (page := self.find(f"{relative}/{PAGE}")) is None:
            return None
        try:
            with page.open(encoding="utf-8", errors="replace") as file:
                head, written = file.read(4096), page.stat().st_mtime
        except OSError:
            return None
        title, answer = (
            html.unescape(match[1]) if (match := re.search(pattern, head)) else ""
            for pattern in ("<title>([^<]*)", '<meta name="description" content="([^"]*)')
        )
        return Report(relative, title or relative, answer, written)
