"""The command that makes a report from a stored result."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def report(folder: Annotated[Path, Argument(metavar="DIR", help="A result's directory.")]) -> None:
    """Write a result's report.html, figures and tables from what is stored, even if it was cut short."""
    from testbed.report.rebuilding import rebuild

    print(f"Report: {rebuild(folder)}")
