"""How the commands that look after machines report."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from testbed.stack.diagnosis import Finding

COLOURS = {"ok": "green", "limited": "yellow", "failed": "red"}


def say(message: str) -> None:
    typer.echo(message, err=True)


def show(findings: Iterable["Finding"], indent: str = "", width: int = 11) -> bool:
    """Prints each as it comes. Returns whether any is a failure."""
    failed = False
    for finding in findings:
        status = typer.style(f"{finding.status:8}", fg=COLOURS[finding.status])
        typer.echo(f"{indent}{status}{finding.subject:{width}} {finding.detail}")
        failed |= finding.status == "failed"
    return failed
