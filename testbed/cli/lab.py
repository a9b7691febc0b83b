"""`testbed lab`: agents on hosts of your own."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli._findings import say, show

app = typer.Typer(help="Put agents on your own hosts, over SSH.", no_args_is_help=True, rich_markup_mode=None)

File = Annotated[Path, typer.Argument(metavar="INVENTORY", envvar="TESTBED_LAB", help="The lab's YAML file.")]
Hosts = Annotated[list[str] | None, typer.Option("--host", metavar="NAME", help="Only this one. May repeat.")]
NewKeys = Annotated[
    bool, typer.Option("--accept-new-keys", help="Trust and store the key of a host that ssh has not met.")
]


@app.command()
def credentials(
    inventory: File,
    renew: Annotated[bool, typer.Option("--renew", help="Replace every password and certificate.")] = False,
) -> None:
    """Create the certificate, and a password for each host. `deploy` does so too."""
    from testbed.lab.credentials import ensure_credentials
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    hosts = ", ".join(ensure_credentials(lab, renew).passwords)
    typer.echo(f"{lab.private} has credentials for {hosts}. They take effect with `testbed lab deploy`.")


@app.command()
def check(inventory: File, names: Hosts = None, accept_new_keys: NewKeys = False) -> None:
    """Check this machine and every host, and say how to mend what they lack."""
    from testbed.lab import operations
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    reports = operations.check(lab, lab.select(names), accept_new_keys)
    if not names:
        reports = {"This machine": list(operations.check_servers(lab, say))} | reports
    failed = False
    for name, findings in reports.items():
        typer.secho(name, bold=True)
        failed |= show(findings, "  ", len("architecture"))
    raise typer.Exit(failed)


@app.command()
def deploy(inventory: File, names: Hosts = None, accept_new_keys: NewKeys = False) -> None:
    """Start the servers here, and an agent on every host. Run it again after editing the inventory."""
    from testbed.lab import operations
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    raise typer.Exit(show(operations.deploy(lab, lab.select(names), say, accept_new_keys=accept_new_keys)))


@app.command()
def status(inventory: File, names: Hosts = None) -> None:
    """Show each host's agent, or why it is missing."""
    from testbed.lab import operations
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    raise typer.Exit(show(operations.status(lab, lab.select(names))))


@app.command()
def upgrade(inventory: File, names: Hosts = None) -> None:
    """Bring the servers, and the hosts that have an agent, to the version installed here."""
    from testbed.lab import operations
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    raise typer.Exit(show(operations.deploy(lab, lab.select(names), say, only_installed=True)))


@app.command()
def remove(inventory: File, names: Hosts = None) -> None:
    """Remove the agents; without --host, the servers, their images and the credentials too."""
    from testbed.lab import operations
    from testbed.lab.inventory import read_inventory

    lab = read_inventory(inventory)
    raise typer.Exit(show(operations.remove(lab, lab.select(names), everything=not names)))
