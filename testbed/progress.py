"""Progress of a real run, on standard error: one line that a terminal rewrites, or a line now and then."""

import sys
import time
from types import TracebackType
from typing import Self

from node_agent.messages import Progress

LOG_SECONDS = 5


class Meter:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._logged_at = time.monotonic() - LOG_SECONDS + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._write("", "")

    def say(self, text: str) -> None:
        """A line that stays."""
        self._write(text, "\n")

    def publishing(self, done: int, total: int) -> None:
        if done < total:
            self._update(f"Making layers: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")

    def running(self, progress: Progress) -> None:
        nodes = progress.nodes
        self._update(
            f"{progress.policy}: {progress.finished}/{progress.tasks} ended, "
            f"{sum(node.running for node in nodes)} running, {sum(node.pulling for node in nodes)} pulling, "
            f"{progress.now:,.0f} s"
        )

    def _update(self, text: str) -> None:
        if self._terminal:
            self._write(text, "")
        elif time.monotonic() - self._logged_at >= LOG_SECONDS:
            self._logged_at = time.monotonic()
            self.say(text)

    def _write(self, text: str, end: str) -> None:
        print("\r\x1b[K" * self._terminal + text, end=end, file=sys.stderr, flush=True)
