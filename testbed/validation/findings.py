"""A validation's answer in sentences, for a terminal and for the top of its report."""

import math

from testbed.console import format_table
from testbed.validation.errors import Validation

MODELS = {
    "yours": "your predictions",
    "ideal": "the ideal model",
    "calibrated": "the calibrated model",
    "replayed": "the calibrated model with the measured decisions",
}


def percent(fraction: float, sign: str = "+") -> str:
    return "-" if math.isnan(fraction) else f"{fraction:{sign}.2%}"


def findings(validation: Validation) -> list[str]:
    """The headline, then the rest."""
    cases, error = validation.cases, validation.error
    worst = max(cases, key=lambda policy: abs(error(policy, cases[policy].judged, "act")))
    judged, at_worst = cases[worst].judged, f" at worst, under {worst}" * (len(cases) > 1)
    act, makespan = (percent(error(worst, judged, metric)) for metric in ("act", "makespan"))
    lines = [
        f"Against real containers, {MODELS[judged]} missed ACT by {act}, makespan by {makespan}{at_worst}."
    ]
    ideal = percent(error(worst, "ideal", "act"))
    lines.append(
        f"The ideal model missed ACT by {ideal}. A negative error is a prediction that is too hopeful."
    )
    phases = validation.phases
    own = phases[(phases.policy == worst) & (phases.model == judged) & (phases.phase != "wait")]
    if len(own):
        most = own.iloc[own.error_seconds.abs().argmax()]
        lines.append(
            f"Of pull, start and run, the {most.phase} was furthest off: {most.error_seconds:+.3g} s a task "
            f"({percent(most.error)}). Waits inherit such errors."
        )
    for policy, case in cases.items():
        if "replayed" in case.models:
            replayed = percent(error(policy, "replayed", "act"))
            lines.append(
                f"{policy} chose differently on the two clocks. Replaying it, ACT is off by {replayed}."
            )
        if missed := len(case.real.keys() ^ case.predicted[case.judged].keys()):
            lines.append(
                f"Under {policy}, {missed} tasks were done on only one clock, so the means cover other tasks."
            )
    noise = max(case.noise("act") for case in cases.values())
    lines.append(
        "One real run shows no noise floor; give --repeats 2 or more."
        if math.isnan(noise)
        else f"Repeated real runs differ in ACT by up to {percent(noise, '')}: that is the noise floor."
    )
    if len(cases) > 1:
        swaps = [f"{a} really beat {b}{', within the noise' * near}" for a, b, near in validation.swaps()]
        lines.append(f"The ranking by ACT {'does not hold: ' + '; '.join(swaps) if swaps else 'holds'}.")
    return lines


def format_validation(validation: Validation) -> str:
    rows = []
    for policy, case in validation.cases.items():
        for model in case.predicted:
            phases = validation.phases[
                (validation.phases.policy == policy) & (validation.phases.model == model)
            ]
            metrics = [percent(validation.error(policy, model, metric)) for metric in ("act", "makespan")]
            rows.append(
                [policy, model, *metrics, *([f"{gap:+.3f}" for gap in phases.error_seconds] or "----")]
            )
    header = ["policy", "model", "ACT", "makespan", "wait (s)", "pull (s)", "start (s)", "run (s)"]
    misses = [
        f"  {row.task}: {row.error_seconds:+.3g} s; {row.cause}" for row in validation.misses(3).itertuples()
    ]
    doubts = [f"Suspect: {reason}" for reason in (*validation.reasons, *validation.cautions)]
    return "\n".join(
        [
            *findings(validation),
            "\nPredicted less measured:",
            format_table(header, rows),
            "\nThe largest misses:",
            *misses,
            "",
            *(doubts or ["Verdict: valid"]),
        ]
    )
