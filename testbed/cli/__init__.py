"""The `testbed` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import inspect
import io
import os
import pkgutil
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from workloads.errors import InputError, PlatformError

_TYPER_INTERRUPTED = 130


def _choose_lab(
    lab: Annotated[
        Path | None,
        typer.Option(metavar="INVENTORY", envvar="TESTBED_LAB", help="Send real runs to this lab's hosts."),
    ] = None,
) -> None:
    if lab:
        os.environ["TESTBED_LAB"] = str(lab.absolute())


def build_app() -> typer.Typer:
    """Each module here adds its public functions as commands, or else its `app` as a group of them."""
    app = typer.Typer(
        help="Run container scheduling policies on real layer pulls, simulate them, and compare the two.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_choose_lab)
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_") or found.name == "options":
            continue
        module = import_module(f"{__name__}.{found.name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=found.name)
            continue
        for name, member in vars(module).items():
            if inspect.isfunction(member) and member.__module__ == module.__name__ and name[0] != "_":
                app.command()(member)
    return app


def main() -> None:
    # A polite kill ends a run as Ctrl-C does: with its result saved and its nodes cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()()
    except SystemExit as ending:
        if ending.code != _TYPER_INTERRUPTED:
            raise
        sys.exit("interrupted")
    except (InputError, PlatformError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
