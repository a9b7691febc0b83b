"""A run's result: its scenario and events, all that derives from them, and the directory that stores them."""

import json
import platform
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controller import event_file
from controller.strategy import Strategy, settings_of
from node_agent import events
from testbed import metrics
from testbed.outcomes import Outcomes
from testbed.scenario_file import load_scenario, save_scenario
from testbed.simulator import collector_paused
from workloads.errors import InputError
from workloads.model import layer_sizes
from workloads.scenario import Scenario
from workloads.tables import write_table

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
MARKER = ".testbed"
"""An empty file in each directory that the testbed wrote: only those are ever replaced."""


def describe(scenario: Scenario, strategy: Strategy, clock: str) -> dict[str, Any]:
    """What run.json says about a run before it starts. `clock` is `simulated` or `measured`."""
    behaviour = ("eviction", "order", "pull")
    return {
        "format": FORMAT,
        "clock": clock,
        "scenario": scenario.name,
        "seed": scenario.seed,
        "policy": strategy.policy_name,
        "eviction": strategy.eviction_name,
        "order": strategy.behaviour.order,
        "pull": strategy.behaviour.pull,
        "settings": {k: v for k, v in settings_of(strategy.policy).items() if k not in behaviour},
        "notes": list(scenario.notes),
        "versions": {"edge-testbed": version("edge-testbed"), "python": platform.python_version()},
    }


def check_free(folder: Path, force: bool) -> None:
    """Refuses a directory that `claim` would refuse, before any work is done."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a directory for the result")
    if folder.exists() and any(folder.iterdir()):
        if not (folder / MARKER).exists():
            raise InputError(f"{folder} holds files that are not a result; give a new or empty directory")
        if not force:
            raise InputError(
                f"{folder} already holds a result; give another directory, or --force to replace it"
            )


def claim(folder: Path, force: bool) -> None:
    """Makes an empty directory for a result. With `force`, an earlier result there is deleted."""
    check_free(folder, force)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for entry in list(folder.iterdir()):
            if entry.is_dir() and (entry / MARKER).exists():
                claim(entry, force)
                _remove_if_empty(entry)
            elif entry.name in _OURS:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        (folder / MARKER).touch()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


_OURS = {"run.json", "summary.json", "tasks.csv", event_file.NAME, "scenario", "report.html", "figures"}
_OURS |= {"runs.csv", "sweep.json", "sweep.jsonl", "validation.json", "calibration.json"}
_OURS |= {"errors.csv", "predictions.csv"}
"""What `force` deletes, beside nested results. Anything else in the directory is the user's, and stays."""


def _remove_if_empty(folder: Path) -> None:
    if [entry.name for entry in folder.iterdir()] == [MARKER]:
        shutil.rmtree(folder)


def write_json(path: Path, data: object) -> None:
    """Replaces the file in one step, so that a reader or a crash never meets half of it."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def read_json(path: Path, noun: str, newest: int) -> dict[str, Any]:
    """Reads a file that the testbed stored, of a format up to `newest`."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; expected {noun}") from None
    except ValueError as error:
        raise InputError(f"{path} is not {noun}: {error}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise InputError(f"{path} is not {noun}: it has no format version")
    if data["format"] > newest:
        raise InputError(f"{path} has format {data['format']}, from a later release; upgrade edge-testbed")
    return data


@dataclass(frozen=True, eq=False)
class Result:
    """One run, simulated or measured."""

    scenario: Scenario
    log: events.Log = field(repr=False)
    info: dict[str, Any] = field(repr=False)
    """run.json: what was run, and what was observed beside the events."""

    @cached_property
    def outcomes(self) -> Outcomes:
        with collector_paused():
            return Outcomes(self.scenario, self.log)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """summary.json."""
        info, sizes = self.info, layer_sizes(self.scenario.images.values())
        kinds = self.log[1 : len(self.scenario.nodes) * events.FIELDS : events.FIELDS]
        warm = [self.log[i * events.FIELDS + 5] for i, kind in enumerate(kinds) if kind == events.WARM]
        summary = {
            **{key: info[key] for key in ("format", "clock", "scenario", "policy", "eviction", "seed")},
            **metrics.measure(self.outcomes),
            "bytes_preloaded": sum(sizes[layer] for layers in warm for layer in layers),
            "plan_seconds": info.get("plan_seconds"),
            "stopped": self.outcomes.stop_reason,
        }
        if info["clock"] == "measured":
            reasons = info.get("reasons", ["the controller died before the run ended"])
            summary["fixed_cost_share"] = info.get("fixed_costs", {}).get("share")
            summary |= {
                "verdict": "suspect" if reasons else "valid",
                "reasons": reasons,
                "scale": info["scale"],
            }
        else:
            summary["model"] = info["model"]
        return summary

    @cached_property
    def tasks(self) -> "pd.DataFrame":
        """tasks.csv: a row per task."""
        import pandas as pd

        return pd.DataFrame(self.outcomes.columns())

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row per event."""
        import pandas as pd

        fields = enumerate(events.Event._fields)
        return pd.DataFrame({name: self.log[index :: events.FIELDS] for index, name in fields})

    def save(self, folder: str | Path, force: bool = False) -> None:
        begin(Path(folder), self.scenario, self.info, force)
        event_file.append(Path(folder) / event_file.NAME, self.log)
        self.write_tables(Path(folder))

    def write_tables(self, folder: Path) -> None:
        """Writes what derives from the events."""
        columns = self.outcomes.columns()
        rows = (
            [round(cell, 9) if type(cell) is float else cell for cell in row]
            for row in zip(*columns.values(), strict=True)
        )
        write_table(folder / "tasks.csv", list(columns), rows)
        write_json(folder / "summary.json", self.summary)

    @classmethod
    def load(cls, folder: str | Path) -> "Result":
        """Opens a result directory, even of a run that was cut short."""
        folder = Path(folder)
        info = read_json(folder / "run.json", "a run's description", FORMAT)
        scenario = load_scenario(folder / "scenario" / "scenario.yaml")
        with collector_paused():
            return cls(scenario, event_file.load(folder / event_file.NAME), info)


def begin(folder: Path, scenario: Scenario, info: dict[str, Any], force: bool) -> None:
    """Writes all that is known before a run, after which the directory opens as a result."""
    claim(folder, force)
    save_scenario(scenario, folder / "scenario")
    (folder / event_file.NAME).touch()
    write_json(folder / "run.json", info)
