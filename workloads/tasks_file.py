"""tasks.csv: a row per task."""

import shlex
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from pathlib import Path
from typing import Any

from workloads import units
from workloads.errors import InputError, closest
from workloads.limits import MAX_TASKS
from workloads.model import Task
from workloads.sources import Context, TaskSource
from workloads.tables import Column, Table, write_table

COLUMNS = {
    "task": Column(filled=True),
    "image": Column(required=True),
    "arrival": Column(units.seconds, filled=True),
    "duration": Column(units.seconds),
    "cpu": Column(units.cores, required=True),
    "memory": Column(units.size, required=True),
    "node": Column(),
    "job": Column(),
    "after": Column(),
    "deadline": Column(units.seconds),
    "input": Column(units.size),
    "work": Column(units.seconds),
    "command": Column(),
    "service": Column(),
    "reads": Column(),
    "writes": Column(),
    "x": Column(units.number),
    "y": Column(units.number),
}


class TasksFile(TaskSource):
    """Tasks from a table."""

    file: str

    def tasks(self, context: Context) -> list[Task]:
        nodes = {node.name for node in context.nodes}
        resources = sorted({name for node in context.nodes for name in node.resources})
        columns = dict.fromkeys(resources, Column(units.amount)) | COLUMNS
        table = Table(context.folder / self.file, columns, max_rows=MAX_TASKS, strict=True)
        tasks, lines = [], dict[str, int]()
        for row in table:
            if lines.setdefault(row["task"], table.line) != table.line:
                raise table.error(f'task "{row["task"]}" is already on line {lines[row["task"]]}')
            if "node" in row and row["node"] not in nodes:
                raise table.error(f'node "{row["node"]}" is not in the scenario{closest(row["node"], nodes)}')
            try:
                tasks.append(_task(row, context, resources))
            except InputError as error:
                raise table.error(str(error)) from None
        _check_parents(tasks, lines, table)
        return tasks


def _task(row: dict[str, Any], context: Context, resources: Sequence[str]) -> Task:
    service = None
    if "service" in row:
        service = context.services.get(name := row["service"])
        if service is None:
            raise InputError(f'service "{name}" is not in the scenario{closest(name, context.services)}')
        own = {"image": service.image.name, "cpu": service.cpu, "memory": service.memory}
        for column, value in (own | {"work": None, "command": None}).items():
            if row.setdefault(column, value) != value:
                raise InputError(f'a request takes its {column} from service "{name}"; leave the cell empty')
        row.setdefault("deadline", service.target)
    for column in ("image", "cpu", "memory"):
        if column not in row:
            raise InputError(f"{column} is empty")
    image = context.images.get(name := row["image"])
    if image is None:
        raise InputError(f'image "{name}" is not in {context.catalogue}{closest(name, context.images)}')
    work, command, duration = row.get("work"), row.get("command"), row.get("duration")
    if work and command:
        raise InputError("a task burns work or runs a command, not both")
    if work or (work == 0 and duration is None):
        duration = work / row["cpu"] if row["cpu"] else duration or 0.0
    elif duration is None:
        raise InputError(
            "duration is empty; give a duration" + (" as an estimate" if command else " or work")
        )
    if command:
        try:
            shlex.split(command)
        except ValueError as error:
            raise InputError(f"command: {str(error).lower()}") from None
    if ("x" in row) != ("y" in row):
        raise InputError("a position needs both x and y")
    return Task(
        row["task"],
        image,
        row["arrival"],
        duration,
        row["cpu"],
        row["memory"],
        node=row.get("node"),
        job=row.get("job"),
        after=_names(row["after"]) if "after" in row else (),
        deadline=row.get("deadline"),
        input=row.get("input", 0),
        work=work or None,
        command=command,
        resources=tuple((name, row[name]) for name in resources if row.get(name)),
        service=service,
        position=(row["x"], row["y"]) if "x" in row else None,
        reads=_names(row["reads"]) if "reads" in row else (),
        writes=_names(row["writes"]) if "writes" in row else (),
    )


def _names(cell: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(cell.split()))


def _check_parents(tasks: Sequence[Task], lines: dict[str, int], table: Table) -> None:
    parents = {task.name: task.after for task in tasks if task.after}
    for name, after in parents.items():
        for parent in after:
            if parent not in lines:
                table.line = lines[name]
                raise table.error(f'after: there is no task "{parent}"{closest(parent, lines)}')
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = error.args[1]
        table.line = lines[cycle[0]]
        raise table.error(f"after: tasks wait for each other in a circle: {' → '.join(cycle[:20])}") from None


def write_tasks(path: Path, tasks: Sequence[Task]) -> None:
    """Writes a table that reads back as the same tasks, with the optional columns that they use."""
    columns: dict[str, Callable[[Task], object]] = {
        "task": attrgetter("name"),
        "image": attrgetter("image.name"),
        **{name: attrgetter(name) for name in ("arrival", "duration", "cpu")},
        "memory_bytes": attrgetter("memory"),
    }
    optional: dict[str, Callable[[Task], object]] = {
        **{name: attrgetter(name) for name in ("node", "job", "deadline", "work", "command")},
        "after": lambda task: " ".join(task.after) or None,
        "reads": lambda task: " ".join(task.reads) or None,
        "writes": lambda task: " ".join(task.writes) or None,
        "input_bytes": lambda task: task.input or None,
        "service": lambda task: task.service and task.service.name,
        "x": lambda task: task.position and task.position[0],
        "y": lambda task: task.position and task.position[1],
    }
    columns |= {name: cell for name, cell in optional.items() if any(cell(t) is not None for t in tasks)}
    resources = sorted({name for task in tasks for name, _ in task.resources})
    cells = list(columns.values())
    rows = ([cell(t) for cell in cells] + [dict(t.resources).get(name) for name in resources] for t in tasks)
    write_table(path, [*columns, *resources], rows)
