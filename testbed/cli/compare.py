"""The command that sweeps policies, seeds and settings."""

import sys
from typing import Annotated, Any

from typer import Exit, Option

from testbed.cli import options as o
from workloads.errors import InputError


def compare(
    scenario: o.ScenarioName,
    policies: o.PolicyNames,
    out: o.Out,
    seeds: Annotated[int, Option(metavar="N", help="How many seeds, counting up from the scenario's.")] = 5,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=V1,V2", help="Values to sweep: nodes.count=4,8. Repeat for a grid."),
    ] = None,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    weights: o.Weights = None,
    real: Annotated[bool, Option("--real", help="On real containers, a run at a time.")] = False,
    allow_network: o.AllowNetwork = False,
    jobs: Annotated[int | None, Option(metavar="N", help="Runs at once. Default: one per core.")] = None,
    ray_address: Annotated[str | None, Option(metavar="HOST:PORT", help="An existing Ray cluster.")] = None,
    force: o.Force = False,
) -> None:
    """Compare policies over seeds and settings. The same command resumes an interrupted sweep."""
    from testbed import sweep
    from testbed.sweep.text import format_comparison

    comparison = sweep.compare(
        scenario,
        policies,
        seeds=seeds,
        settings=_swept(settings or []),
        eviction=eviction,
        order=order,
        pull=pull,
        weights=weights,
        out=out,
        force=force,
        real=real,
        allow_network=allow_network,
        jobs=jobs,
        ray_address=ray_address,
        progress=_show,
    )
    _show("")
    if len(comparison.failures) == len(comparison.rows):
        raise InputError(f"every run failed; the first: {comparison.failures[0]['error']}")
    print(format_comparison(comparison))
    print(f"Runs: {out / 'runs.csv'}\nReport: {out / 'report.html'}")
    if comparison.failures:
        raise Exit(1)


def _swept(pairs: list[str]) -> dict[str, Any]:
    """The values are read as a YAML list, so one may hold commas of its own: {uniform: [1, 9]}."""
    swept: dict[str, Any] = {}
    for pair in pairs:
        key, equals, values = pair.partition("=")
        if key.strip() in swept:
            raise InputError(f'--set gives "{key}" twice; write {key}=V1,V2')
        swept |= o.parse_settings([f"{key}=[{values}]" if equals else pair])
    return swept


def _show(message: str) -> None:
    """Whole lines are always shown. A count replaces the last, and only on a terminal."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)
    elif message.endswith("\n"):
        print(message, end="", file=sys.stderr)
