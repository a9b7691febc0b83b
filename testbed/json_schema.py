"""The JSON Schema of scenario files, made from the models that read them."""

from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import models_json_schema

from testbed.scenario_file import GENERATORS, TRACES
from testbed.scenario_schema import ImagesFile, NodeGroup, ScenarioFile
from workloads import plugins
from workloads.errors import InputError
from workloads.sources import ImageSource, NodeSource, Settings, TaskSource
from workloads.tasks_file import TasksFile

Schema = dict[str, Any]
_SEED = {"type": "integer", "description": "Keeps this section's draws the same under every seed of the run."}


def _sources(base: type[Settings]) -> Iterator[tuple[Schema, type[Settings]]]:
    """Each generator and format of this kind, after the property that selects it."""
    for word, package in (("generator", GENERATORS), ("format", TRACES)):
        for name in plugins.names(package):
            try:
                yield {word: {"const": name}}, plugins.find(package, name, base, word)
            except InputError:
                continue  # the module makes something else


def _section(model: type[Settings], definitions: Schema, selector: Schema, seeded: bool = True) -> Schema:
    refs, whole = models_json_schema([(model, "validation")])
    own = whole["$defs"].pop(refs[model, "validation"]["$ref"].rpartition("/")[2])
    # Two generators may each have a part of one name.
    prefix = model.__module__.rpartition(".")[2]
    definitions |= {f"{prefix}.{name}": _prefixed(part, prefix) for name, part in whole["$defs"].items()}
    section: Schema = _prefixed(own, prefix)
    section["properties"] = selector | ({"seed": _SEED} if seeded else {}) | section["properties"]
    section["required"] = [*selector, *section.get("required", ())]
    return section


def _prefixed(schema: Any, prefix: str) -> Any:
    if isinstance(schema, list):
        return [_prefixed(item, prefix) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.replace("#/$defs/", f"#/$defs/{prefix}.") if key == "$ref" else _prefixed(value, prefix)
        for key, value in schema.items()
    }


def scenario_schema() -> Schema:
    """It checks keys and shapes. Units, names and files are checked when the scenario is loaded."""
    definitions: Schema = {}

    def sections(base: type[Settings]) -> list[Schema]:
        return [_section(model, definitions, selector) for selector, model in _sources(base)]

    schema = _section(ScenarioFile, definitions, {}, seeded=False)
    definitions["tasks"] = {"anyOf": [_section(TasksFile, definitions, {}, False), *sections(TaskSource)]}
    tasks = {"$ref": "#/$defs/tasks"}
    schema["properties"] |= {
        "nodes": {
            "anyOf": [{"type": "array", "items": _section(NodeGroup, definitions, {})}, *sections(NodeSource)]
        },
        "images": {"anyOf": [_section(ImagesFile, definitions, {}), *sections(ImageSource)]},
        "workload": {"anyOf": [tasks, {"type": "array", "items": tasks}]},
    }
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **schema, "title": "Edge testbed scenario", "$defs": definitions}
