"""What a sweep will run, checked before anything runs."""

import copy
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from controller.strategy import EvictionLike, PolicyLike, Strategy, choose_strategy
from testbed.scenario_file import ScenarioLike, load_scenario, locate
from testbed.simulation import play
from testbed.sweep import inputs
from testbed.yaml_file import Document
from workloads.errors import InputError
from workloads.scenario import Scenario

MAX_RUNS = 1_000_000
Policies = Sequence[PolicyLike | Strategy] | Mapping[str, PolicyLike | Strategy]
Outcome = dict[str, Any]
"""A run's summary, or `error` alone."""


class Run(NamedTuple):
    point: int
    """Which combination of the swept values."""
    seed: int
    policy: str

    def folder(self, policies: Sequence[str]) -> str:
        """The name of its result's directory."""
        return f"point-{self.point + 1}-seed-{self.seed}-{policy_folder(self.policy, policies)}"


def policy_folder(policy: str, policies: Sequence[str]) -> str:
    """A policy's label as part of a directory's name. The number keeps apart labels that then look alike."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", policy).strip("-")[-40:]
    return f"{policies.index(policy) + 1}-{label}"


@dataclass
class Plan:
    name: str
    strategies: dict[str, Strategy]
    seeds: list[int]
    settings: dict[str, list[Any]]
    sources: list[dict[str, Any] | Scenario]
    """The scenario at each point, with absolute paths."""
    files: list[Path]
    """The tables and weights that the runs read."""
    keep_in: Path | None = None
    """Where each policy's first run is stored whole, for a closer look."""
    _loaded: dict[tuple[int, int], Scenario] = field(default_factory=dict)

    def runs(self) -> list[Run]:
        return [Run(*run) for run in product(range(len(self.sources)), self.seeds, self.strategies)]

    def scenario(self, run: Run) -> Scenario:
        """The last one is kept, since the policies of a seed run one after another."""
        if (key := (run.point, run.seed)) not in self._loaded:
            self._loaded.clear()
            self._loaded[key] = load_scenario(self.sources[run.point], run.seed)
        return self._loaded[key]

    def simulate(self, run: Run) -> Outcome:
        try:
            result = play(self.scenario(run), self.strategies[run.policy])
            if self.keep_in and (run.point, run.seed) == (0, self.seeds[0]):
                result.save(self.keep_in / run.folder(list(self.strategies)), force=True)
            return result.summary
        except (Exception, SystemExit) as error:
            return failure(error)

    def scripts(self) -> list[Path]:
        """The user's files that define the policies and the eviction rule."""
        deciders = [each for strategy in self.strategies.values() for each in inputs.deciders(strategy)]
        return list(dict.fromkeys(file for each in deciders for file in inputs.source_files(each)))

    def code(self) -> list[Path]:
        return list(dict.fromkeys(file for script in self.scripts() for file in inputs.with_siblings(script)))

    def moved(self, change: Callable[[str], str]) -> "Plan":
        """The same plan over files that lie elsewhere."""
        strategies = dict(self.strategies)
        for label, strategy in strategies.items():
            # On a cluster's machine the file is not yet where the policy looks for it.
            weights = inputs.weights_of(strategy) or getattr(strategy.policy, "weights", None)
            if isinstance(weights, str | Path):
                policy: Any = copy.copy(strategy.policy)
                policy.weights = change(str(weights))
                strategies[label] = replace(strategy, policy=policy)
        sources = inputs.with_files(self.sources, change)
        return replace(self, strategies=strategies, sources=sources, _loaded={})


def failure(error: BaseException) -> Outcome:
    return {"error": str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"}


def points(settings: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the swept values; the last key varies fastest."""
    return [dict(zip(settings, values, strict=True)) for values in product(*settings.values())]


def cell(value: object) -> Any:
    """A swept value as it stands in a table."""
    if isinstance(value, str | int | float):
        return value
    return str(value) if isinstance(value, Path) else json.dumps(value, default=str, ensure_ascii=False)


def choose_strategies(
    policies: Policies,
    eviction: EvictionLike | None,
    order: str | None,
    pull: str | None,
    weights: str | Path | None,
) -> dict[str, Strategy]:
    """The strategies by label. `weights` go to each policy that takes any."""
    if not isinstance(policies, Iterable) or isinstance(policies, str) or not policies:
        raise InputError('give a list of policies, such as ["round-robin", "random"]')
    strategies, weighted = [], False
    for policy in policies.values() if isinstance(policies, Mapping) else policies:
        if not isinstance(policy, Strategy):
            given, policy = policy, choose_strategy(policy, eviction, order, pull)
            if weights and hasattr(policy.policy, "weights"):
                policy, weighted = choose_strategy(given, eviction, order, pull, weights), True
        strategies.append(policy)
    if weights and not weighted:
        raise InputError("none of the policies takes weights; leave them out")
    if weights and not Path(weights).is_file():
        raise InputError(f"{weights}: there is no such file of weights; make one with `testbed train`")
    labels = list(policies) if isinstance(policies, Mapping) else [each.policy_name for each in strategies]
    _check_distinct(labels, "policy")
    return dict(zip(labels, strategies, strict=True))


def make_plan(
    scenario: ScenarioLike,
    strategies: dict[str, Strategy],
    seeds: int | Iterable[int],
    settings: Mapping[str, Iterable[Any]],
) -> Plan:
    """Loads the scenario at every point, so that a bad value is refused now."""
    swept = {key: _values(key, values) for key, values in settings.items()}
    listed = None if isinstance(seeds, int) else list(seeds)
    count = seeds if isinstance(seeds, int) else len(listed or ())
    if count < 1 or not all(isinstance(seed, int) for seed in listed or ()):
        raise InputError("seeds: give a number from 1 up, or a list of whole numbers")
    if (total := count * len(strategies) * math.prod(map(len, swept.values()))) > MAX_RUNS:
        raise InputError(f"the sweep has {total:,} runs; the limit is {MAX_RUNS:,}")
    _check_distinct(listed or [], "seed")

    files = [path for strategy in strategies.values() if (path := inputs.weights_of(strategy))]
    sources: list[dict[str, Any] | Scenario] = []
    for point in points(swept):
        try:
            loaded = load_scenario(scenario, listed[0] if listed else None, point)
        except InputError as error:
            values = ", ".join(f"{key}={cell(value)}" for key, value in point.items())
            raise InputError(f"with {values}: {error}" if point else str(error)) from None
        if isinstance(scenario, Scenario):
            sources.append(scenario)
        else:
            sources.append(_resolved(scenario, point | {"name": loaded.name}, files))
    listed = listed or list(range(loaded.seed, loaded.seed + count))
    last = {(len(sources) - 1, loaded.seed): loaded}
    return Plan(loaded.name, strategies, listed, swept, sources, list(dict.fromkeys(files)), _loaded=last)


def _values(key: str, values: Iterable[Any]) -> list[Any]:
    if key == "seed":
        raise InputError('"seed" is not a setting to sweep; use --seeds')
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f'"{key}" needs a list of values, not {values!r}')
    # numpy's numbers, as from `linspace`, become Python's.
    listed = [value.item() if hasattr(value, "item") else value for value in values]
    if not listed:
        raise InputError(f'"{key}" has no values; write {key}=V1,V2')
    _check_distinct([cell(value) for value in listed], f"{key}: the value")
    return listed


def _check_distinct(values: Sequence[Any], noun: str) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f'{noun} "{value}" is given twice; give each once')


def _resolved(
    source: str | Path | Mapping[str, Any], point: Mapping[str, Any], files: list[Path]
) -> dict[str, Any]:
    """The scenario's data at a point, with absolute paths, which are also appended to `files`."""
    if isinstance(source, Mapping):
        document, folder = Document("scenario", copy.deepcopy(dict(source))), Path()
    else:
        document, folder = Document.read(locate(source)), locate(source).parent
    for key, value in point.items():
        document.set(key, copy.deepcopy(value))

    def absolute(name: str) -> str:
        if not (folder / name).is_file():
            return name
        files.append((folder / name).resolve())
        return str(files[-1])

    return dict(inputs.with_files(document.data, absolute))
