"""The `communities`, `jobs` and `objects` of a scenario file."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from testbed.scenario_faults import Groups
from testbed.scenario_schema import ScenarioFile
from testbed.yaml_file import Document
from workloads.errors import InputError, closest
from workloads.model import Node, Task
from workloads.sharing import DataObject, Job, Sharing


def read_sharing(
    document: Document, file: ScenarioFile, nodes: Sequence[Node], groups: Groups, tasks: Sequence[Task]
) -> Sharing:
    communities, jobs, objects = {}, {}, {}
    for name, members in file.communities.items():
        with document.at("communities", name):
            indices = {index for member in members for index in groups[_known(member, groups, "node")]}
        communities[name] = tuple(nodes[index].name for index in sorted(indices))
    named = {task.job for task in tasks if task.job} if file.jobs else set()
    for name, job in file.jobs.items():
        with document.at("jobs", name):
            chosen = tuple(_known(each, communities, "community") for each in dict.fromkeys(job.communities))
            jobs[_known(name, named, "job")] = Job(chosen, job.free_memory, job.free_disk, job.max_load)
    for name, section in file.objects.items():
        with document.at("objects", name):
            community = section.community and _known(section.community, communities, "community")
        objects[name] = DataObject(section.size, community)
    with document.at("workload"):
        _check_access([task for task in tasks if task.reads or task.writes], objects)
    return Sharing(communities, jobs, objects, file.replicas)


def _known(name: str, names: Collection[str], noun: str) -> str:
    if name not in names:
        raise InputError(f'there is no {noun} "{name}"{closest(name, names)}')
    return name


def _check_access(tasks: Sequence[Task], objects: Collection[str]) -> None:
    writers: dict[str, str] = {}
    for task in tasks:
        for name in (*task.reads, *task.writes):
            if name not in objects:
                raise InputError(f'task "{task.name}": "{name}" is not in objects{closest(name, objects)}')
        for name in task.writes:
            if writers.setdefault(name, task.name) != task.name:
                raise InputError(f'tasks "{writers[name]}" and "{task.name}" both write "{name}"; one may')
    for task in tasks:
        for name in task.reads:
            if name in writers and writers[name] not in task.after:
                raise InputError(
                    f'task "{task.name}" reads "{name}", which "{writers[name]}" writes; name that in after'
                )


def sharing_sections(sharing: Sharing) -> dict[str, Any]:
    """The sections that read back as this."""
    sections = {
        "communities": {name: list(members) for name, members in sharing.communities.items()},
        "jobs": {
            name: {"communities": list(job.communities), "max_load": job.max_load}
            | {"free_memory": f"{job.free_memory} B", "free_disk": f"{job.free_disk} B"}
            for name, job in sharing.jobs.items()
        },
        "objects": {
            name: asdict(each) | {"size": f"{each.size} B"} for name, each in sharing.objects.items()
        },
        "replicas": sharing.objects and sharing.replicas,
    }
    return {key: section for key, section in sections.items() if section}
