"""A sweep on disk. sweep.json says what it is, and sweep.jsonl gains a line as each run ends."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.result import claim, read_json, write_json
from testbed.scenario_file import save_scenario
from testbed.sweep import inputs
from testbed.sweep.plan import Outcome, Plan, Run, cell
from workloads.errors import InputError
from workloads.scenario import Scenario

FORMAT = 1
DESCRIPTION, LINES = "sweep.json", "sweep.jsonl"


def describe(plan: Plan, real: bool) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "clock": "measured" if real else "simulated",
        "scenario": plan.name,
        "policies": list(plan.strategies),
        "seeds": plan.seeds,
        "settings": {key: list(map(cell, values)) for key, values in plan.settings.items()},
        "version": version("edge-testbed"),
    }


def _fingerprints(plan: Plan) -> dict[str, str]:
    """A hash of each thing that the rows depend on. No path enters it, so a study's folder may move."""
    digests = {str(path): inputs.digest(path) for path in (*plan.files, *plan.code())}
    texts: dict[str, str] = {}
    for path, digest in digests.items():
        texts[Path(path).name] = texts.get(Path(path).name, "") + digest
    for label, strategy in plan.strategies.items():
        states = [inputs.state_of(decider) for decider in inputs.deciders(strategy)]
        texts[f"policy {label} or its nodes' behaviour"] = f"{states} {strategy.behaviour}"
    if isinstance(scenario := plan.sources[0], Scenario):
        with TemporaryDirectory() as folder:
            save_scenario(scenario, Path(folder))
            texts["the scenario"] = "".join(map(inputs.digest, sorted(Path(folder).iterdir())))
    else:
        texts["the scenario"] = repr(inputs.with_files(plan.sources, lambda path: digests.get(path, path)))
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def begin(folder: Path, plan: Plan, info: dict[str, Any], force: bool) -> dict[Run, Outcome]:
    """Claims the folder, or finds this very sweep there and returns the runs that it has finished."""
    info = info | {"inputs": _fingerprints(plan)}
    if force or not (folder / DESCRIPTION).exists():
        # With no line written there is nothing to lose, whatever a kill left of the description.
        claim(folder, force or _holds_only_dot_files(folder))
        write_json(folder / DESCRIPTION, info)
        return {}
    stored, outcomes = read(folder)
    changed = [key for key in info if stored.get(key) != info[key]]
    if changed == ["inputs"]:
        old, new = stored.get("inputs", {}), info["inputs"]
        cause = f"{next(name for name in new | old if old.get(name) != new.get(name))} has changed since"
    elif changed:
        cause = f"it has {changed[0]} {stored.get(changed[0])!s:.200}, not {info[changed[0]]!s:.200}"
    if changed:
        raise InputError(
            f"{folder} holds a different sweep: {cause}; give another directory, or --force to replace it"
        )
    with (folder / LINES).open("ab") as file:
        file.truncate((folder / LINES).read_bytes().rfind(b"\n") + 1)
    return {run: outcome for run, outcome in outcomes.items() if "error" not in outcome}


def _holds_only_dot_files(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name.startswith(".") for entry in folder.iterdir())


def append(folder: Path, run: Run, outcome: Outcome) -> None:
    with (folder / LINES).open("ab") as file:
        file.write(json.dumps([*run, outcome]).encode() + b"\n")


def read(folder: Path) -> tuple[dict[str, Any], dict[Run, Outcome]]:
    """The description, and each run's latest outcome. A last line that a kill cut short is left out."""
    info, outcomes = read_json(folder / DESCRIPTION, "a sweep's description", FORMAT), {}
    lines = (folder / LINES).read_bytes().split(b"\n")[:-1] if (folder / LINES).exists() else []
    for number, line in enumerate(lines, 1):
        try:
            point, seed, policy, outcome = json.loads(line)
            outcomes[Run(point, seed, policy)] = dict(outcome)
        except (ValueError, TypeError):
            raise InputError(
                f"{folder / LINES} line {number} is damaged; delete the line, and that run is done again"
            ) from None
    return info, outcomes
