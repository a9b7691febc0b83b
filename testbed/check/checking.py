"""`check_policy`: trials in several processes, and what their differences say."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from controller.self_scheduling import SelfScheduling
from controller.strategy import EvictionLike, PolicyLike, choose_strategy
from testbed.check import awkward
from testbed.check.trial import Finding
from testbed.scenario_file import ScenarioLike, load_scenario
from workloads.errors import InputError

_BY_HASH = (
    "its choices differ between processes; look for a loop over a set, or for hash() or id(), "
    "and sort by name or use a list"
)


def check_policy(
    policy: PolicyLike = "round-robin",
    scenario: ScenarioLike | None = None,
    *,
    eviction: EvictionLike | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
    seconds: float = 120,
) -> list[Finding]:
    """What is wrong with a policy or an eviction rule: at most one finding per scenario, and none if sound.

    Without a `scenario` it uses awkward ones of its own. Each trial process gets `seconds`.
    """
    if not 0 < seconds < 1e6:
        raise InputError(f"the time limit is {seconds:g} s; give between 0 and 1,000,000")
    choice = (policy, eviction, order, pull, weights)
    if isinstance(choose_strategy(*choice).policy, SelfScheduling):
        raise InputError(f"{policy} leaves the choices to the nodes, so there are none to check here")
    scenarios = list(awkward.scenarios()) if scenario is None else [load_scenario(scenario)]
    with TemporaryDirectory(prefix="testbed-check-") as folder:
        # Each scenario apart, so that a policy which changes one's images spoils no other.
        (Path(folder) / "order").write_bytes(_pickled(choice, [pickle.dumps(each) for each in scenarios]))
        first = _trial(Path(folder), 1, len(scenarios), seconds)
        others = [_trial(Path(folder), seed, len(scenarios), seconds) for seed in (2, 3) if _ended(first)]
    findings = []
    for at, answer in enumerate(first):
        answers = [answer, *(other[at] for other in others if at < len(other))]
        if fault := next((each for each in answers if "check" in each), None):
            findings.append(Finding(fault["check"], scenarios[at].name, fault["message"]))
        elif any(each != answer for each in answers):
            findings.append(Finding("determinism", scenarios[at].name, _BY_HASH))
    return findings


def _ended(answers: Sequence[dict[str, str]]) -> bool:
    return "cut" not in answers[-1]


def _pickled(choice: Sequence[object], scenarios: list[bytes]) -> bytes:
    if all(isinstance(part, str | Path | None) for part in choice):
        return pickle.dumps((choice, scenarios))
    from ray import cloudpickle  # a class from a notebook or a script must travel whole

    return bytes(cloudpickle.dumps((choice, scenarios)))


def _trial(folder: Path, hash_seed: int, count: int, seconds: float) -> list[dict[str, str]]:
    """An answer per scenario, up to the one in which the process hung or died."""
    path = folder / f"answers-{hash_seed}"
    path.touch()
    depth = "thorough" if hash_seed == 1 else "once"
    try:
        ended = subprocess.run(
            [sys.executable, "-m", "testbed.check", folder / "order", path, depth],
            env=os.environ | {"PYTHONHASHSEED": str(hash_seed), "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=seconds,
        )
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        fault = {
            "check": "choices",
            "message": f"it ended its process, status {ended.returncode} {last_words}",
        }
    except subprocess.TimeoutExpired:
        message = f"it did not finish within {seconds:g} s; look for an endless loop, or raise --seconds"
        fault = {"check": "placement", "message": message}
    answers = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n")[:-1]]
    return answers if len(answers) == count else [*answers, fault | {"cut": "short"}]
