"""Someone else's predictions: a table of `task,node,start,end`."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import pairwise
from pathlib import Path

from controller.strategy import Strategy
from node_agent.ledger import Ledger
from testbed.phases import Timing, timings
from testbed.result import Result
from testbed.simulation import play
from testbed.validation.replay import Step, queues, replaying
from workloads import units
from workloads.errors import InputError, closest
from workloads.limits import MAX_TASKS
from workloads.model import Task
from workloads.scenario import Scenario
from workloads.tables import Column, Table, write_table

COLUMNS = {
    "task": Column(filled=True),
    "node": Column(required=True),
    "start": Column(units.seconds, required=True),
    "end": Column(units.seconds, required=True),
    "pull_seconds": Column(units.seconds),
}


@dataclass(frozen=True)
class Prediction:
    node: str
    start: float
    end: float
    pull_seconds: float | None


Predictions = Mapping[str, Prediction]


def read_predictions(path: Path, scenario: Scenario) -> dict[str, Prediction]:
    """A row with no node, start or end says that its task never runs."""
    table = Table(path, COLUMNS, max_rows=MAX_TASKS)
    tasks, nodes = {task.name for task in scenario.tasks}, {node.name for node in scenario.nodes}
    lines: dict[str, int] = {}
    found = {}
    for row in table:
        task = row["task"]
        if task not in tasks:
            raise table.error(f'task "{task}" is not in the scenario{closest(task, tasks)}')
        if lines.setdefault(task, table.line) != table.line:
            raise table.error(f'task "{task}" is already on line {lines[task]}')
        if empty := [name for name in ("node", "start", "end") if name not in row]:
            if len(empty) < 3:
                raise table.error(
                    f"{empty[0]} is empty; for a task that never runs, empty node, start and end"
                )
            continue
        if row["node"] not in nodes:
            raise table.error(f'node "{row["node"]}" is not in the scenario{closest(row["node"], nodes)}')
        if row["end"] < row["start"]:
            raise table.error(f'task "{task}" ends before it starts')
        found[task] = Prediction(row["node"], row["start"], row["end"], row.get("pull_seconds"))
    if missing := [task.name for task in scenario.tasks if task.name not in lines]:
        raise InputError(f"{path.name}: no row for {len(missing)} of the scenario's tasks: {_some(missing)}")
    if not found:
        raise InputError(f"{path.name}: no task is predicted to run")
    return found


def write_predictions(path: Path, predictions: Predictions, scenario: Scenario) -> None:
    rows = ([t.name, *(vars(p).values() if (p := predictions.get(t.name)) else ())] for t in scenario.tasks)
    write_table(path, list(COLUMNS), rows)


def _some(names: Iterable[str]) -> str:
    listed = [f'"{name}"' for name in names]
    return ", ".join(listed[:5]) + ", …" * (len(listed) > 5)


def _ready(task: Task, predictions: Predictions) -> float:
    return max([task.arrival, *(predictions[parent].end for parent in task.after if parent in predictions)])


def replay_of(predictions: Predictions, scenario: Scenario, like: Strategy, source: str) -> Strategy:
    """The predicted placements, queued so that tasks start in the predicted order.

    A cached task starts before an earlier one that is still pulling, so the order of starts need not be
    that of the queue. Of three orders, this takes the one whose starts, in the ideal model, come nearest to
    the predicted order, and then to the predicted times. No measurement has a say.
    """
    ready = {task.name: _ready(task, predictions) for task in scenario.tasks}
    by_start = sorted(predictions, key=lambda name: (predictions[name].start, ready[name]))
    first_come = sorted((name for name in ready if name in predictions), key=ready.__getitem__)
    candidates = []
    for order in (by_start, sorted(by_start, key=ready.__getitem__), first_come):
        strategy = replaying([Step(name, predictions[name].node) for name in order], like)
        try:
            played = timings(play(scenario, strategy))
        except InputError as error:
            cause = str(error).partition(": chose ")[2].removesuffix("; choose from cluster.capable(task)")
            raise InputError(f"{source} names {cause}" if cause else str(error)) from None
        stuck = [name for name in order if name not in played]
        started = sorted((name for name in by_start if name in played), key=lambda name: played[name].node)
        swaps = sum(
            played[a].node == played[b].node
            and predictions[a].start < predictions[b].start
            and played[a].began > played[b].began
            for a, b in pairwise(started)
        )
        gap = math.fsum(abs(timing.began - predictions[name].start) for name, timing in played.items())
        candidates.append(((len(stuck), swaps, gap), stuck, strategy))
    _, stuck, strategy = min(candidates, key=lambda candidate: candidate[0])
    if stuck and scenario.horizon is None:
        raise InputError(
            f"{source}: {_some(stuck)} cannot run as predicted; does each fit, and have its parents?"
        )
    return strategy


def predicted_timings(predictions: Predictions, measured: Result) -> dict[str, Timing]:
    """The predictions in phases. Their start phase is zero.

    Without a `pull_seconds` column, a task that really pulled is taken to have been pulling, in the
    prediction, from when it had its resources and the link there, until its predicted start.
    """
    scenario, real = measured.scenario, timings(measured)
    tasks, found = {task.name: task for task in scenario.tasks}, {}
    sent = queues(measured)
    for node in scenario.nodes:
        admit, link_free = _admission(Ledger(node)), 0.0
        for name in dict.fromkeys(sent.get(node.name, ())):
            predicted, ready = predictions[name], _ready(tasks[name], predictions)
            admitted, pull = admit(tasks[name], ready, predicted.end), 0.0
            if name in real and real[name].pull:
                pull, link_free = max(0.0, predicted.start - max(admitted, link_free)), predicted.start
            pull = pull if predicted.pull_seconds is None else predicted.pull_seconds
            found[name] = Timing(node.name, ready, predicted.start, predicted.end, pull, 0.0, None)
    return found


def _admission(ledger: Ledger) -> Callable[[Task, float, float], float]:
    """A function that is given a node's tasks in order, with their ready and end times, and admits each."""
    running: list[tuple[float, str, Task]] = []
    now = 0.0

    def admit(task: Task, ready: float, end: float) -> float:
        nonlocal now
        now = max(now, ready)
        while running and (running[0][0] <= now or not ledger.fits(task)):
            ended, _, leaving = heappop(running)
            now = max(now, ended)
            ledger.release(leaving)
        ledger.take(task)
        heappush(running, (end, task.name, task))
        return now

    return admit
