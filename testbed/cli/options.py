"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workloads.errors import InputError

ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A scenario file, or a bundled name.")]
_POLICY = "A built-in name or file.py:Class, with any settings after commas: ilr-sa,alpha=0.3."
PolicyName = Annotated[str, Option("--policy", metavar="P", help=_POLICY)]
PolicyNames = Annotated[list[str], Option("--policy", metavar="P", help=f"{_POLICY} Repeat for several.")]
EvictionName = Annotated[
    str | None,
    Option("--eviction", metavar="E", help="A built-in rule or file.py:Class. Default: the policy's."),
]
Order = Annotated[
    str | None,
    Option(metavar="strict|overtake", help="May a task pass a blocked one? Default: the policy's."),
]
Pull = Annotated[
    str | None,
    Option(
        metavar="admitted|ahead", help="May a pull begin before resources are free? Default: the policy's."
    ),
]
Seed = Annotated[int | None, Option(metavar="N", help="Replaces the scenario's seed.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replaces a value: workload.count=500.")
]
Weights = Annotated[Path | None, Option(metavar="FILE", help="Weights from `testbed train`.")]
CalibrationFile = Annotated[Path | None, Option(metavar="FILE", help="Costs from `testbed calibrate`.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where the result goes.")]
Force = Annotated[bool, Option("--force", help="Replace an earlier result.")]
AllowNetwork = Annotated[bool, Option("--allow-network", help="Let tasks use their node's network.")]


def parse_settings(pairs: list[str] | None) -> dict[str, object]:
    """`--set` values, read as in a scenario file."""
    from testbed.yaml_file import Document

    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f'--set "{pair}" has no value; write KEY=VALUE')
        settings[key.strip()] = Document.parse(f"--set {key}", value).data
    return settings
