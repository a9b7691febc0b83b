"""`reproduce`: a paper's experiments, with our figures beside the published ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from testbed.result import claim
from workloads import plugins
from workloads.errors import InputError


@dataclass(frozen=True)
class Paper:
    """The base of each module in `testbed.papers`."""

    out: Path
    quick: bool
    real: bool

    runs_on_containers: ClassVar[bool] = False

    def run(self) -> str:
        """Writes report.html and its tables under `out`. Returns the findings, for a terminal."""
        raise NotImplementedError


def reproduce(
    paper: str, out: str | Path, quick: bool = False, real: bool = False, force: bool = False
) -> str:
    """Runs a paper's experiments into `out`, and returns the findings as text."""
    found = plugins.find("testbed.papers", paper, Paper, "paper")
    if real and not found.runs_on_containers:
        raise InputError(
            f"{paper} has no --real form; try `testbed validate {paper}` with one of its policies"
        )
    claim(Path(out), force)
    return found(Path(out), quick, real).run()
