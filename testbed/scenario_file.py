"""From a scenario file to a Scenario, and back."""

import copy
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import yaml

from testbed.scenario_faults import read_faults, write_faults
from testbed.scenario_schema import FORMAT, FROM_HOST, ImageReferences, ImagesFile, NodeGroup, ScenarioFile
from testbed.scenario_sharing import read_sharing, sharing_sections
from testbed.simulator import collector_paused
from testbed.yaml_file import Document, Key
from workloads import plugins
from workloads.errors import InputError, closest
from workloads.layers_file import read_images, write_images
from workloads.limits import MAX_NODES, MAX_TASKS
from workloads.model import Image, Node, Service, Task, layer_sizes
from workloads.scenario import Radio, Scale, Scenario
from workloads.sources import Context, ImageSource, NodeSource, Settings, TaskSource
from workloads.tasks_file import TasksFile, write_tasks

BUNDLED = Path(__file__).parent / "scenarios"
GENERATORS, TRACES = "workloads.generators", "workloads.traces"
ScenarioLike = str | Path | Mapping[str, Any] | Scenario
S = TypeVar("S", bound=Settings)


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}


def load_scenario(
    source: ScenarioLike, seed: int | None = None, settings: Mapping[str, object] | None = None
) -> Scenario:
    """Reads a file, a bundled scenario, or a dictionary with a file's keys, and draws its random parts.

    `settings` replace values first, by dotted key: `{"workload.count": 500, "nodes.cache": "1 GB"}`.
    """
    if isinstance(source, Scenario):
        if settings:
            raise InputError("settings apply to a scenario file or dictionary, not to a loaded Scenario")
        return source if seed is None else replace(source, seed=seed)
    if isinstance(source, Mapping):
        document, path = Document("scenario", copy.deepcopy(dict(source))), Path("scenario")
    else:
        path = locate(source)
        document = Document.read(path)
    for key, value in (settings or {}).items():
        document.set(key, copy.deepcopy(value))
    with collector_paused():
        return _Builder(document, path, seed).scenario()


def locate(source: str | Path) -> Path:
    if Path(source).is_file():
        return Path(source)
    names = bundled()
    if str(source) not in names:
        hint = closest(str(source), names)
        raise InputError(
            f'"{source}" is neither a file nor a bundled scenario{hint}; bundled: {", ".join(names)}'
        )
    return names[str(source)]


class _Builder:
    def __init__(self, document: Document, path: Path, seed: int | None) -> None:
        self.document, self.path = document, path
        self.file = document.validate(ScenarioFile, document.data)
        self.seed = self.file.seed if seed is None else seed
        self.catalogue = "the scenario's images"

    def scenario(self) -> Scenario:
        file = self.file
        images = self._images()
        nodes, groups = self._nodes(images)
        services = self._services(images, nodes, groups)
        notes: list[str] = []
        context = Context(images, nodes, Random(), services, self.path.parent, self.catalogue, notes)
        tasks = self._tasks(context)
        return Scenario(
            file.name or self.path.stem,
            self.seed,
            nodes,
            images,
            tasks,
            file.uplink,
            file.slot,
            file.horizon,
            file.cpu_sharing,
            Radio(**dict(file.radio)) if file.radio else None,
            file.time_weight,
            Scale(**dict(file.scale)),
            tuple(notes),
            read_faults(self.document, file.faults, nodes, groups, self.path.parent),
            file.lost_after,
            file.command_limit,
            read_sharing(self.document, file, nodes, groups, tasks),
        )

    def _rng(self, own_seed: object, *key: str | int) -> Random:
        """Each section has its own generator, so that changing one leaves the others' draws alone."""
        return Random(f"{self.seed if own_seed is None else own_seed} {key}")

    def _source(self, data: Mapping[str, Any], base: type[S], noun: str, *key: str | int) -> tuple[S, Random]:
        """The generator, or the trace reader, that a section names."""
        data = dict(data)
        word, package = ("format", TRACES) if "format" in data else ("generator", GENERATORS)
        with self.document.at(*key):
            if word not in data:
                raise InputError("give a file or a generator")
            model = plugins.find(package, str(data.pop(word)), base, f"{noun} {word}")
        rng = self._rng(data.pop("seed", None), *key)
        return self.document.validate(model, data, *key), rng

    def _images(self) -> dict[str, Image]:
        data = dict(self.file.images)
        if "references" in data:
            from testbed.images import look_up

            named = self.document.validate(ImageReferences, data, "images")
            with self.document.at("images"):
                return look_up(named.references, named.platform)
        if "file" not in data:
            source, rng = self._source(data, ImageSource, "image", "images")
            with self.document.at("images"):
                return source.images(rng)
        rng = self._rng(data.pop("seed", None), "images")
        section = self.document.validate(ImagesFile, data, "images")
        self.catalogue = Path(section.file).name
        with self.document.at("images"):
            images = read_images(self.path.parent / section.file)
            if section.sample is None:
                return images
            if section.sample > len(images):
                raise InputError(f"sample is {section.sample}, but {self.catalogue} has {len(images)} images")
        self.catalogue = f"the sample of {self.catalogue}"
        return {name: images[name] for name in rng.sample(sorted(images), section.sample)}

    def _image(self, images: Mapping[str, Image], name: str) -> Image:
        if name not in images:
            raise InputError(f'image "{name}" is not in {self.catalogue}{closest(name, images)}')
        return images[name]

    def _nodes(self, images: Mapping[str, Image]) -> tuple[list[Node], dict[str, list[int]]]:
        """The nodes, and the indices that each name of a node or a group stands for."""
        nodes: list[Node] = []
        groups: dict[str, list[int]] = {}
        if isinstance(self.file.nodes, dict):
            source, rng = self._source(self.file.nodes, NodeSource, "node", "nodes")
            nodes = source.nodes(rng)
        else:
            for index, data in enumerate(self.file.nodes):
                group = self.document.validate(NodeGroup, data, "nodes", index)
                with self.document.at("nodes", index):
                    warm = tuple(self._image(images, name) for name in group.warm)
                    made = group.nodes(self._rng(group.seed, "nodes", index))
                    if len(nodes) + len(made) > MAX_NODES:
                        raise InputError(f"more than {MAX_NODES:,} nodes, which is the limit")
                groups.setdefault(group.name, []).extend(range(len(nodes), len(nodes) + len(made)))
                nodes += [replace(node, warm=warm) for node in made]
        if not nodes:
            raise self.document.error(("nodes",), "a scenario needs at least one node")
        self._check_unique([node.name for node in nodes], "nodes", "nodes")
        self._check_unique([node.host for node in nodes if node.host], "hosts of nodes", "nodes")
        if any(FROM_HOST in (node.cpu, node.memory, node.bandwidth) for node in nodes):
            from testbed.hardware import size_from_hosts

            with self.document.at("nodes"):
                nodes = size_from_hosts(nodes, Scale(**dict(self.file.scale)))
        return nodes, groups | {node.name: [index] for index, node in enumerate(nodes)}

    def _services(
        self, images: Mapping[str, Image], nodes: list[Node], groups: Mapping[str, list[int]]
    ) -> dict[str, Service]:
        """The services. Each is also added to its nodes."""
        services = {}
        self._check_unique([section.name for section in self.file.services], "services", "services")
        for index, section in enumerate(self.file.services):
            with self.document.at("services", index):
                image = self._image(images, section.image)
                service = Service(section.name, image, section.cpu, section.memory, section.target)
                if section.load_factors is not None:
                    if min(section.load_factors, default=1) != 0:
                        raise InputError("load_factors start at 0 requests, an idle container")
                    service = replace(service, load_factors=tuple(sorted(section.load_factors.items())))
                for name in section.nodes or ():
                    if name not in groups:
                        raise InputError(f'there is no node "{name}"{closest(name, groups)}')
            services[service.name] = service
            for at in {at for name in section.nodes or groups for at in groups[name]}:
                nodes[at] = replace(nodes[at], services=(*nodes[at].services, service))
        for node in nodes:
            size = sum(layer_sizes([*node.warm, *(service.image for service in node.services)]).values())
            idle = [service.demand(0) for service in node.services]
            if size > node.cache:
                cause = f"its warm and service images take {size / 1e6:g} MB, more than its cache"
                raise self.document.error(("nodes",), f'node "{node.name}": {cause}')
            if sum(cpu for cpu, _ in idle) > node.cpu or sum(memory for _, memory in idle) > node.memory:
                raise self.document.error(("services",), f'even idle, they do not fit node "{node.name}"')
        return services

    def _tasks(self, context: Context) -> list[Task]:
        workload = self.file.workload
        sections: list[tuple[Key, dict[str, Any]]] = (
            [(("workload",), workload)]
            if isinstance(workload, dict)
            else [(("workload", index), section) for index, section in enumerate(workload)]
        )
        tasks: list[Task] = []
        for key, data in sections:
            source: TaskSource
            if "file" in data and "format" not in data:
                source, rng = self.document.validate(TasksFile, data, *key), context.rng
            else:
                source, rng = self._source(data, TaskSource, "workload", *key)
            with self.document.at(*key):
                made = source.tasks(replace(context, rng=rng))
                if len(tasks) + len(made) > MAX_TASKS:
                    raise InputError(f"more than {MAX_TASKS:,} tasks, which is the limit")
            if tasks and "generator" in data:
                made = _renamed(made, f"{int(key[1]) + 1}.")
            tasks += made
        if not tasks:
            raise self.document.error(("workload",), "there are no tasks")
        if len(sections) > 1:
            self._check_unique([task.name for task in tasks], "tasks", "workload")
        if self.file.cpu_sharing == "quota" and (
            idle := next((t for t in tasks if t.work and not t.cpu), None)
        ):
            raise self.document.error(
                ("workload",), f'task "{idle.name}" has work but no cpu to burn it with'
            )
        return tasks

    def _check_unique(self, names: list[str], noun: str, key: str) -> None:
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise self.document.error((key,), f'{count} {noun} are called "{name}"')


def _renamed(tasks: list[Task], prefix: str) -> list[Task]:
    """Keeps the tasks of a later generator apart from those of an earlier one."""
    return [
        replace(
            t, name=prefix + t.name, after=tuple(prefix + p for p in t.after), job=t.job and prefix + t.job
        )
        for t in tasks
    ]


def save_scenario(scenario: Scenario, folder: Path) -> None:
    """Writes scenario.yaml, layers.csv and tasks.csv, which load as this very scenario under any seed."""
    folder.mkdir(parents=True, exist_ok=True)
    write_images(folder / "layers.csv", scenario.images.values())
    write_tasks(folder / "tasks.csv", scenario.tasks)
    if scenario.faults:
        write_faults(folder / "faults.csv", scenario.faults)
    services = dict.fromkeys(service for node in scenario.nodes for service in node.services)
    data = {
        "format": FORMAT,
        "name": scenario.name,
        "seed": scenario.seed,
        "nodes": [_node_section(node) for node in scenario.nodes],
        "images": {"file": "layers.csv"},
        "workload": {"file": "tasks.csv"},
        "services": [
            {
                "name": service.name,
                "image": service.image.name,
                "cpu": service.cpu,
                "memory": f"{service.memory} B",
                "target": service.target,
                "nodes": [node.name for node in scenario.nodes if service in node.services],
                "load_factors": dict(service.load_factors),
            }
            for service in services
        ],
        "faults": [{"file": "faults.csv"}] if scenario.faults else None,
        **{key: getattr(scenario, key) for key in ("lost_after", "command_limit")},
        **sharing_sections(scenario.sharing),
        "uplink": scenario.uplink and f"{scenario.uplink!r} B/s",
        **{key: getattr(scenario, key) for key in ("slot", "horizon", "cpu_sharing", "time_weight")},
        "radio": scenario.radio and asdict(scenario.radio),
        "scale": asdict(scenario.scale),
    }
    given = {key: value for key, value in data.items() if value not in (None, [])}
    text = yaml.dump(given, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None, width=1000)
    (folder / "scenario.yaml").write_text(text, encoding="utf-8")


def _node_section(node: Node) -> dict[str, Any]:
    optional = {
        "resources": dict(node.resources),
        "hosts": [node.host] if node.host else [],
        "labels": list(node.labels),
        "warm": [image.name for image in node.warm],
        **{k: getattr(node, k) for k in ("latency", "jitter", "loss", "compute_power", "transfer_power")},
    }
    return {
        "name": node.name,
        "cpu": node.cpu,
        "memory": f"{node.memory} B",
        "cache": f"{node.cache} B",
        "bandwidth": f"{node.bandwidth!r} B/s",
        **{key: value for key, value in optional.items() if value},
        **({} if node.shaped else {"shaped": False}),
        **dict(zip("xy", node.position or (), strict=False)),
    }
