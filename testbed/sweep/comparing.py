"""`compare`: from policies, seeds and settings to a Comparison."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from controller.strategy import EvictionLike
from testbed.scenario_file import ScenarioLike
from testbed.simulation import as_stored
from testbed.sweep import journal, spreading
from testbed.sweep.comparison import Comparison
from testbed.sweep.plan import Outcome, Plan, Policies, Run, choose_strategies, failure, make_plan
from workloads.errors import InputError, PlatformError


def compare(
    scenario: ScenarioLike,
    policies: Policies,
    *,
    seeds: int | Iterable[int] = 5,
    settings: Mapping[str, Iterable[Any]] | None = None,
    eviction: EvictionLike | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    real: bool = False,
    allow_network: bool = False,
    jobs: int | None = None,
    ray_address: str | None = None,
    report: bool = True,
    progress: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Runs every policy on every seed and every combination of `settings`, such as {"nodes.count": [4, 8]}.

    `policies` is a list, or a dictionary by label. A number of `seeds` counts up from the scenario's own.
    With `out`, each run is stored as it ends, and the same call again does only those that are missing.
    It then also gets runs.csv and, with `report`, report.html.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}; give 1 or more")
    if real and (ray_address or (jobs or 1) > 1):
        raise InputError("real runs go one at a time on this machine; leave out --jobs and --ray-address")
    if real and out is None:
        raise InputError("real runs are kept, so give a directory as `out`")
    plan = make_plan(
        scenario, choose_strategies(policies, eviction, order, pull, weights), seeds, settings or {}
    )
    if real:
        _check_feasible(plan)
    info, runs, folder = journal.describe(plan, real), plan.runs(), None if out is None else Path(out)
    outcomes = journal.begin(folder, plan, info, force) if folder else {}
    if outcomes:
        progress(f"Resuming: {len(outcomes)} of {len(runs)} runs are done already.\n")
    plan.keep_in = folder and folder.resolve()
    recording = threading.Lock()

    def record(run: Run, outcome: Outcome) -> None:
        with recording:
            outcomes[run] = outcome
            if folder:
                journal.append(folder, run, outcome)
            progress(f"{len(outcomes)} of {len(runs)} runs")

    if left := [run for run in runs if run not in outcomes]:
        if real and folder:
            _measure(plan, left, folder, allow_network, record)
        elif ray_address:
            spreading.on_cluster(plan, left, ray_address, jobs, record)
        else:
            spreading.on_this_machine(plan, left, jobs or _cores(), record, progress)
    comparison = Comparison(info, outcomes, folder)
    if folder:
        comparison.write_runs(folder / "runs.csv")
    if folder and report and len(comparison.failures) < len(runs):
        from testbed.report.comparison import write_comparison_report

        write_comparison_report(folder)
    return comparison


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_feasible(plan: Plan) -> None:
    from testbed.feasibility import check_feasible

    for run in plan.runs():
        if run.seed == plan.seeds[0]:
            strategy = plan.strategies[run.policy]
            check_feasible(as_stored(plan.scenario(run), strategy), strategy)


def _measure(
    plan: Plan, runs: Sequence[Run], folder: Path, allow_network: bool, record: spreading.Record
) -> None:
    """Policies take turns within a seed, so that a drift of the host touches them all alike."""
    from testbed.real import measure

    for run in runs:
        name = run.folder(list(plan.strategies))
        try:
            strategy = plan.strategies[run.policy]
            outcome = measure(plan.scenario(run), strategy, folder / name, True, allow_network).summary
        except Exception as error:
            if isinstance(error, PlatformError) and run == runs[0]:
                raise  # no stack, most likely, and every other run would say the same
            outcome = failure(error)
        record(run, outcome | {"folder": name})
