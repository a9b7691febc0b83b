"""The commands that look after the stack."""

from typing import Annotated

import typer

from testbed.cli._findings import say, show
from workloads.errors import InputError


def up(nodes: Annotated[int, typer.Option(help="The least number of node agents.")] = 4) -> None:
    """Start the broker, the registry and a pool of nodes, or enlarge the running pool."""
    from testbed import stack

    endpoints = stack.ensure(nodes, progress=say)
    typer.echo(f"The stack is up: broker {endpoints.broker}, registry {endpoints.registry}")


def down() -> None:
    """Remove the stack, with its credentials, pushed images and caches. Results stay."""
    from testbed import stack
    from testbed.lab.inventory import chosen_lab

    if lab := chosen_lab():
        raise InputError(f"the lab {lab.path.name} is chosen; unset TESTBED_LAB, or use `testbed lab remove`")
    stack.down()
    typer.echo("The stack is down.")


def doctor() -> None:
    """Check that this machine can run the stack, and say how to mend what it lacks."""
    from testbed.stack.diagnosis import diagnose

    raise typer.Exit(show(diagnose(progress=say)))
