"""`validate`: each policy on both clocks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from controller.strategy import EvictionLike, PolicyLike, Strategy
from testbed import real, stack
from testbed.calibration import Calibration
from testbed.feasibility import check_feasible
from testbed.probes import calibrate
from testbed.progress import Meter
from testbed.result import check_free, claim, write_json
from testbed.scenario_file import ScenarioLike, load_scenario
from testbed.simulation import play
from testbed.sweep.plan import choose_strategies, policy_folder
from testbed.validation import errors
from testbed.validation.errors import Case, Validation
from testbed.validation.predictions import Predictions, read_predictions, replay_of, write_predictions
from testbed.validation.replay import decisions, queues, replaying
from workloads.errors import InputError
from workloads.scenario import Scenario
from workloads.tables import write_table

PROBING_NODES = 8
"""The most nodes that a validation's own calibration uses."""


def validate(
    scenario: ScenarioLike,
    policies: PolicyLike | Sequence[PolicyLike] = (),
    *,
    predictions: str | Path | None = None,
    calibration: str | Path | Calibration | None = None,
    repeats: int = 2,
    eviction: EvictionLike | None = None,
    seed: int | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    allow_network: bool = False,
) -> Validation:
    """Simulates and measures each policy, calibrating first unless a calibration is given.

    With `predictions`, their placements are replayed, and a policy only says how the nodes behave.
    """
    given = [policies] if isinstance(policies, str) or not isinstance(policies, Sequence) else list(policies)
    if repeats < 1:
        raise InputError(f"--repeats is {repeats}; give 1 or more")
    if len(given) > 1 if predictions else not given:
        raise InputError("give one or more policies, or predictions with at most one")
    folder = None if out is None else Path(out)
    if folder:
        check_free(folder, force)
    loaded, yours = load_scenario(scenario, seed), None
    strategies = choose_strategies(given or ["round-robin"], eviction, order, pull, weights)
    if predictions:
        source, yours = Path(predictions).name, read_predictions(Path(predictions), loaded)
        strategies = {source: replay_of(yours, loaded, next(iter(strategies.values())), source)}
    for strategy in strategies.values():
        check_feasible(loaded, strategy)
    fitted = _calibration(calibration, loaded)
    homes = _homes(list(strategies))
    if folder:
        claim(folder, force)
        fitted.save(folder / "calibration.json")
    cases = {}
    for policy, strategy in strategies.items():
        home = folder and folder / homes[policy]
        if home and home != folder:
            claim(home, force)
        cases[policy] = _both_clocks(loaded, strategy, fitted, yours, repeats, home, allow_network)
    validation = Validation(cases, [f"while calibrating, {reason}" for reason in fitted.reasons])
    if folder:
        _describe(validation, folder, homes)
        write_outputs(validation, folder)
    return validation


def _calibration(given: str | Path | Calibration | None, scenario: Scenario) -> Calibration:
    if given is None:
        Meter().say("Calibrating")
        return calibrate(nodes=min(len(scenario.nodes), PROBING_NODES))
    calibration = Calibration.load(given)
    calibration.costs(scenario)
    here = stack.ensure(len(scenario.nodes), progress=Meter().say).identity
    if calibration.stack != here:
        raise InputError(
            f'the calibration is from another stack ("{calibration.stack}"), and this one is "{here}"; '
            "leave it out, or make a new one with `testbed calibrate`"
        )
    return calibration


def _homes(policies: Sequence[str]) -> dict[str, str]:
    """A lone policy's results lie in the validation's own directory."""
    if len(policies) == 1:
        return {policies[0]: "."}
    return {policy: policy_folder(policy, policies) for policy in policies}


def _both_clocks(
    scenario: Scenario,
    strategy: Strategy,
    calibration: Calibration,
    yours: Predictions | None,
    repeats: int,
    home: Path | None,
    allow_network: bool,
) -> Case:
    ideal = play(scenario, strategy)
    measured = [
        real.measure(scenario, strategy, home and home / errors.measured_folder(repeat), False, allow_network)
        for repeat in range(repeats)
    ]
    # Of the measured run, the prediction learns only which hosts played its nodes.
    costs = calibration.costs(scenario, {node: a["kind"] for node, a in measured[0].info["agents"].items()})
    models = {"ideal": ideal, "calibrated": play(scenario, strategy, costs)}
    # Where nodes choose for themselves, a controller has no decisions to repeat.
    if ideal.outcomes.runs is None and queues(models["calibrated"]) != queues(measured[0]):
        models["replayed"] = play(scenario, replaying(decisions(measured[0]), strategy), costs)
    if home:
        for model, result in models.items():
            result.save(home / errors.FOLDERS[model])
        if yours:
            write_predictions(home / errors.PREDICTIONS, yours, scenario)
    return Case(measured, models, yours)


def _describe(validation: Validation, folder: Path, homes: Mapping[str, str]) -> None:
    policies = {
        policy: {"folder": homes[policy], "repeats": len(case.measured), "models": list(case.predicted)}
        for policy, case in validation.cases.items()
    }
    description = {
        "format": errors.FORMAT,
        "verdict": "suspect" if validation.reasons else "valid",
        "reasons": validation.reasons,
        "cautions": list(validation.cautions),
        "policies": policies,
        "ranking_holds": not validation.swaps() if len(policies) > 1 else None,
        "metrics": json.loads(validation.metrics.to_json(orient="records")),
        "phases": json.loads(validation.phases.to_json(orient="records")),
    }
    write_json(folder / errors.DESCRIPTION, description)


def write_outputs(validation: Validation, folder: Path) -> Path:
    """Writes errors.csv and the report. Returns the page."""
    from testbed.report.validation import write_validation_report

    write_table(
        folder / "errors.csv", list(validation.tasks.columns), validation.tasks.itertuples(index=False)
    )
    return write_validation_report(validation, folder)
