"""The commands that help with what users write: a policy, a rule, a scenario file."""

from typing import Annotated

from typer import Argument, Exit, Option

from testbed.cli import options as o
from workloads.errors import InputError


def check(
    policy: Annotated[str, Argument(metavar="P", help="A policy or an eviction rule: file.py:Class.")],
    scenario: Annotated[
        str | None, Option(metavar="FILE", help="Your own scenario, in place of the built-in awkward ones.")
    ] = None,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    weights: o.Weights = None,
    seconds: Annotated[float, Option(metavar="S", help="How long a trial may take.")] = 120,
) -> None:
    """Test a policy or an eviction rule for illegal choices, forgotten tasks and determinism."""
    from testbed.check import check_policy

    name = policy
    if eviction is None and _is_a_rule(policy):
        policy, eviction = "round-robin", policy
    findings = check_policy(
        policy, scenario, eviction=eviction, order=order, pull=pull, weights=weights, seconds=seconds
    )
    places: dict[tuple[str, str], list[str]] = {}
    for finding in findings:
        places.setdefault((finding.check, finding.message), []).append(finding.scenario)
    for (kind, message), scenarios in places.items():
        print(f"{kind}: {message}", *(f"  in: {scenario}" for scenario in scenarios), sep="\n")
    if findings:
        raise Exit(1)
    print(f"{name} passed: legal choices, every task placed, the view unchanged, the same run every time.")


def _is_a_rule(name: str) -> bool:
    from controller.strategy import choose_strategy

    def loads(*choice: str) -> bool:
        try:
            choose_strategy(*choice)
        except InputError:
            return False
        return True

    return not loads(name) and loads("round-robin", name)


def schema() -> None:
    """Print the JSON Schema of scenario files, for an editor to check and complete them."""
    import json

    from testbed.json_schema import scenario_schema

    print(json.dumps(scenario_schema(), indent=2))
