"""The commands that hold the simulator against real containers."""

from pathlib import Path
from typing import Annotated

from typer import Option

from testbed.cli import options as o


def calibrate(
    out: Annotated[Path, Option(metavar="FILE", help="Where the calibration goes.")],
    nodes: Annotated[int, Option(metavar="N", help="Nodes busy at once; use as many as your runs.")] = 4,
    force: o.Force = False,
) -> None:
    """Fit the simulator's costs to this stack."""
    from testbed import probes
    from testbed.console import format_calibration

    print(format_calibration(probes.calibrate(out, nodes=nodes, force=force)))
    print(f"Calibration: {out}")


def validate(
    scenario: o.ScenarioName,
    out: o.Out,
    policies: o.PolicyNames = [],  # noqa: B006 (never changed)
    predictions: Annotated[
        Path | None, Option(metavar="CSV", help="Another simulator's task,node,start,end, to replay.")
    ] = None,
    calibration: o.CalibrationFile = None,
    repeats: Annotated[int, Option(metavar="N", help="Real runs of each policy, for the noise floor.")] = 2,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    weights: o.Weights = None,
    allow_network: o.AllowNetwork = False,
    force: o.Force = False,
) -> None:
    """Compare predictions with real runs."""
    import testbed
    from testbed.validation.findings import format_validation

    validation = testbed.validate(
        testbed.load_scenario(scenario, seed, o.parse_settings(settings)),
        policies,
        predictions=predictions,
        calibration=calibration,
        repeats=repeats,
        eviction=eviction,
        order=order,
        pull=pull,
        weights=weights,
        out=out,
        force=force,
        allow_network=allow_network,
    )
    print(format_validation(validation))
    print(f"Report: {out / 'report.html'}")
