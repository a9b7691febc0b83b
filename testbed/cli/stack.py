"""The commands that look after the stack."""

from typing import Annotated

import typer

COLOURS = {"ok": "green", "limited": "yellow", "failed": "red"}


def _progress(message: str) -> None:
    typer.echo(message, err=True)


def up(nodes: Annotated[int, typer.Option(help="The least number of node agents.")] = 4) -> None:
    """Start the broker, the registry and a pool of nodes, or enlarge the running pool."""
    from testbed import stack

    endpoints = stack.ensure(nodes, progress=_progress)
    typer.echo(f"The stack is up: broker {endpoints.broker}, registry {endpoints.registry}")


def down() -> None:
    """Remove the stack, with its credentials, pushed images and caches. Results stay."""
    from testbed import stack

    stack.down()
    typer.echo("The stack is down.")


def doctor() -> None:
    """Check that this machine can run the stack, and say how to mend what it lacks."""
    from testbed.stack.diagnosis import diagnose

    failed = False
    for finding in diagnose(progress=_progress):
        status = typer.style(f"{finding.status:8}", fg=COLOURS[finding.status])
        typer.echo(f"{status}{finding.subject:12}{finding.detail}")
        failed |= finding.status == "failed"
    if failed:
        raise typer.Exit(1)
