"""batch_task.csv of Alibaba's cluster-trace-v2018: 14 million rows in no order, a row per stage of a job."""

import math
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any
from zlib import crc32

from pydantic import Field

from workloads import units
from workloads.draws import Positive, Seconds, Size, default
from workloads.errors import InputError
from workloads.jobs import Job, JobSource, Stage
from workloads.model import Task
from workloads.sources import Context
from workloads.tables import Column, Table

NAME_LIMIT = 50
"""The trace cuts names here: after an underscore, or in the middle of a parent's number."""
STATUSES = ("Terminated", "Running", "Waiting", "Ready", "Failed", "Cancelled", "Interrupted")
MAX_HELD_ROWS = 3_000_000
# M3_1_2 is stage 3, after stages 1 and 2. Any other name, such as task_<base64>, depends on nothing.
_DAG_NAME = re.compile(r"[A-Za-z]+(\d{1,9})((?:_\d{1,9})*)(_.*)?")


def _signed(cell: str, unit: str) -> float:
    """The trace marks invalid values as -1, which skips a job but does not spoil the file."""
    return -units.number(cell[1:], unit) if cell[0] == "-" else units.number(cell, unit)


def _seconds(cell: str, unit: str) -> float:
    return _signed(cell, "") * units.seconds(1, unit)


def _terminated(cell: str, unit: str) -> bool:
    if cell.capitalize() not in STATUSES:
        raise InputError(f'"{cell}" is none of {", ".join(STATUSES)}')
    return cell.capitalize() == "Terminated"


COLUMNS = {
    "task_name": Column(required=True),
    "instance_num": Column(_signed, required=True),
    "job_name": Column(filled=True),
    "task_type": Column(),
    "status": Column(_terminated, required=True),
    "start_time": Column(_seconds, required=True),
    "end_time": Column(_seconds, required=True),
    "plan_cpu": Column(_signed, required=True),
    "plan_mem": Column(_signed, required=True),
}
_FIELDS = ("task_name", "status", "instance_num", "start_time", "end_time", "plan_cpu", "plan_mem")
Row = tuple[Any, ...]
"""The cells of _FIELDS, with None for an empty one."""


class _UnusableError(Exception):
    """Why a job is skipped, as words that follow a count."""


class _Sample:
    """All the rows of the jobs whose names hash lowest, from one pass in memory bounded by `size`.

    The cut only ever falls, so a job that is under it at the end has lost no row, whatever their order.
    """

    def __init__(self, path: Path, size: int, salt: int) -> None:
        self._size, self._salt, self._cut = size, salt, math.inf
        self._held = self.rows = 0
        self.jobs: dict[str, list[Row]] = {}
        table = Table(path, COLUMNS, headerless=True, where=("job_name", self._wanted))
        for row in table:
            self.jobs.setdefault(row["job_name"], []).append(tuple(map(row.get, _FIELDS)))
            self._held += 1
            self.rows += 1
            if len(self.jobs) > 1.5 * size:
                self._trim()
            if self._held > MAX_HELD_ROWS:
                raise table.error(f"the jobs drawn have over {MAX_HELD_ROWS:,} rows; lower `jobs`")
        self._trim()
        self.whole = self._cut == math.inf

    def _hash(self, name: str) -> int:
        return crc32(name.encode()) * self._salt & 0xFFFFFFFF

    def _wanted(self, name: str) -> bool:
        if self._hash(name) < self._cut:
            return True
        self.rows += 1
        return False

    def _trim(self) -> None:
        ranked = sorted((self._hash(name), name) for name in self.jobs)
        if len(ranked) > self._size:
            self._cut = ranked[self._size][0]
        self.jobs = {name: self.jobs[name] for value, name in ranked if value < self._cut}
        self._held = sum(map(len, self.jobs.values()))


class Alibaba2018(JobSource):
    """Whole jobs from Alibaba's batch_task.csv. A job with an unusable row is skipped, and counted."""

    file: str
    jobs: int = Field(default=10_000, gt=0, le=200_000)
    """If the file has more usable jobs, this many are drawn by the seed."""
    rate: Positive | None = None
    """Mean jobs per second, to which the gaps between arrivals are scaled. By default, the trace's own."""
    machine_memory: Size = default("100 GB")
    """What a plan_mem of 100 stands for."""
    min_duration: Seconds = 0.5
    """Times are whole seconds, so a short stage may start when it ends. It takes at least this long."""

    def tasks(self, context: Context) -> list[Task]:
        path, rng = context.folder / self.file, context.rng
        salt, size = rng.getrandbits(32) | 1, self.jobs * 3 // 2 + 1000
        while True:
            sample = _Sample(path, size, salt)
            taken, skipped = self._take(sample)
            if len(taken) == self.jobs or sample.whole:
                break
            size *= 4
        notes = [f"skipped {_jobs(count)} {why}" for why, count in skipped.items()]
        if not taken:
            raise InputError("; ".join([f"{path.name} has no usable job", *sorted(notes)]))
        everything = sample.whole and len(taken) + skipped.total() == len(sample.jobs)
        drawn = "" if everything else ", drawn by the seed,"
        notes = [f"took {_jobs(len(taken))}{drawn} from {sample.rows:,} rows", *sorted(notes)]
        if cut := sum(len(row[0]) == NAME_LIMIT for _, name, _ in taken for row in sample.jobs[name]):
            notes.append(f"{cut:,} names were cut at {NAME_LIMIT} characters, so may lack parents")
        context.notes.append(f"{path.name}: {'; '.join(notes)}")

        taken.sort(key=lambda job: job[:2])
        first, length = taken[0][0], taken[-1][0] - taken[0][0]
        factor = (len(taken) - 1) / self.rate / length if self.rate and length else 1.0
        images = list(context.images.values())
        return self.expand(
            [Job(_word(name), (at - first) * factor, rng.choice(images), dag) for at, name, dag in taken]
        )

    def _take(self, sample: _Sample) -> tuple[list[tuple[float, str, dict[str, Stage]]], Counter[str]]:
        """The first usable jobs as (start, name, stages), and the count of the others before them."""
        taken, skipped = [], Counter[str]()
        for name, rows in sample.jobs.items():
            try:
                stages = self._stages(rows)
            except _UnusableError as why:
                skipped[str(why)] += 1
                continue
            # A child's start_time is when it was registered, so only the earliest means anything.
            taken.append((min(row[3] for row in rows), name, stages))
            if len(taken) == self.jobs:
                break
        return taken, skipped

    def _stages(self, rows: list[Row]) -> dict[str, Stage]:
        if any(row[1] is False for row in rows):
            raise _UnusableError("with a task that is not Terminated")
        if any(None in row for row in rows):
            raise _UnusableError("with an empty cell")
        if not all(0 < start <= end for _, _, _, start, end, _, _ in rows):
            raise _UnusableError("with a time that is zero or out of order")
        if not all(count >= 1 and cpu >= 0 and 0 <= memory <= 100 for _, _, count, _, _, cpu, memory in rows):
            raise _UnusableError("with an invalid instance count, CPU or memory")
        stages = {}
        for name, _, count, start, end, cpu, memory in sorted(rows):
            key, parents = stage_and_parents(name)
            duration, size = max(end - start, self.min_duration), round(memory / 100 * self.machine_memory)
            stages[key] = Stage(int(count), duration, cpu / 100, size, parents)
        if len(stages) < len(rows):
            raise _UnusableError("with a task listed twice")
        if any(parent not in stages for stage in stages.values() for parent in stage.parents):
            raise _UnusableError("with a parent that is not in the file")
        try:
            TopologicalSorter({key: stage.parents for key, stage in stages.items()}).prepare()
        except CycleError:
            raise _UnusableError("whose tasks wait for each other") from None
        return stages


def stage_and_parents(name: str) -> tuple[str, tuple[str, ...]]:
    match = _DAG_NAME.fullmatch(name)
    if not match:
        return _word(name), ()
    parents = match[2].split("_")[1:]
    if len(name) == NAME_LIMIT and not match[3]:
        parents = parents[:-1]
    return match[1], tuple(dict.fromkeys(parents))


def _word(name: str) -> str:
    """In tasks.csv, spaces separate the names of a task's parents."""
    return "_".join(name.split())


def _jobs(count: int) -> str:
    return f"{count:,} {'job' if count == 1 else 'jobs'}"
