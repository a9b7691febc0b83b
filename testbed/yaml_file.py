"""YAML files that users write: read within limits, and validated with errors that name the line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from workloads.errors import InputError, closest
from workloads.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES
from workloads.tables import open_text

Key = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


def scalar(text: str) -> object:
    """An unquoted value. It is a number only if that loses nothing, so `007` and `1.10` stay as typed."""
    if re.fullmatch(r"-?(0|[1-9]\d{0,30})", text):
        return int(text)
    if re.fullmatch(r"-?\d+\.\d+", text) and repr(float(text)) == text:
        return float(text)
    return _WORDS.get(text.lower(), text)


class Document:
    """Plain data, and the line that each value came from."""

    def __init__(self, name: str, data: Any = None) -> None:
        self.name, self.data = name, data
        self._lines: dict[Key, int] = {}

    @classmethod
    def read(cls, path: Path) -> "Document":
        with open_text(path) as file:
            return cls.parse(path.name, file.read(MAX_YAML_BYTES + 1))

    @classmethod
    def parse(cls, name: str, text: str) -> "Document":
        if len(text) > MAX_YAML_BYTES:
            raise InputError(f"{name}: longer than {MAX_YAML_BYTES:,} characters, which is the limit")
        # Text pasted from a page has no-break spaces, which YAML takes for letters.
        document, text = cls(name), text.replace("\xa0", " ")
        try:
            depth = 0
            for event in yaml.parse(text, yaml.CBaseLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_YAML_DEPTH:
                    raise InputError(f"{name}: nested more than {MAX_YAML_DEPTH} deep, which is the limit")
            root = yaml.compose(text, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            line = text.splitlines()[mark.line : mark.line + 1] if mark else []
            tabbed = line and re.match(r" *\t", line[0])
            found = ", ".join(filter(None, [error.context, error.problem]))
            cause = "indent with spaces, not tabs" if tabbed else found
            raise InputError(f"{name} line {mark.line + 1 if mark else 1}: {cause}") from None
        except yaml.YAMLError as error:
            raise InputError(f"{name}: {error}") from None
        document.data = None if root is None else document._plain(root, (), iter(range(MAX_YAML_VALUES)))
        return document

    def _plain(self, node: yaml.Node, key: Key, budget: Iterator[int]) -> Any:
        self._lines.setdefault(key, node.start_mark.line + 1)
        if next(budget, None) is None or len(key) > MAX_YAML_DEPTH:
            limits = f"{MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels"
            raise InputError(f"{self.name}: with its aliases written out, it is past the limit of {limits}")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*key, index), budget) for index, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self.error(key, "a key is a list or a mapping; is there a brace too many?")
            name = name_node.value
            self._lines[*key, name] = name_node.start_mark.line + 1
            value = self._plain(value_node, (*key, name), budget)
            if name in own:
                raise self.error((*key, name), "the key is given twice")
            bases = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged = base | merged
            else:
                own[name] = value
        return merged | own

    def set(self, path: str, value: object) -> None:
        """Sets `workload.count` or `nodes.pi.cache`. A list's entry goes by name or index, or else all do."""
        self._set(self.data, path.split("."), value, path)

    def _set(self, data: Any, keys: Sequence[str], value: object, path: str) -> None:
        key, rest = keys[0], keys[1:]
        if isinstance(data, list):
            names = [
                str(item["name"]) if isinstance(item, dict) and "name" in item else None for item in data
            ]
            named = [i for i, name in enumerate(names) if name == key]
            chosen = named or [i for i in range(len(data)) if str(i) == key]
            if not data:
                raise InputError(f'cannot set "{path}": the list before "{key}" is empty')
            for index in chosen or range(len(data)):
                if chosen and not rest:
                    data[index] = value
                else:
                    self._set(data[index], rest if chosen else keys, value, path)
        elif not isinstance(data, dict):
            raise InputError(f'cannot set "{path}": there is no "{key}" in the value {data!r}')
        else:
            key = key if key in data else next((k for k in data if _spelling(k) == _spelling(key)), key)
            if rest:
                self._set(data.setdefault(key, {}), rest, value, path)
            else:
                data[key] = value

    def error(self, key: Key, cause: str) -> InputError:
        line = next((self._lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._lines), None)
        place = self.name if line is None else f"{self.name} line {line}"
        return InputError(": ".join(filter(None, [place, ".".join(map(str, key)), cause])))

    @contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Names this key's line in any error that does not name a line of its own."""
        try:
            yield
        except InputError as error:
            if re.match(r".+? line \d+: ", str(error)):
                raise
            raise self.error(key, str(error)) from None

    def validate(self, model: type[M], data: Any, *key: str | int) -> M:
        if not isinstance(data, dict):
            raise self.error(key, f"expected keys and values ({', '.join(list(model.model_fields)[:8])}, …)")
        spelt: dict[str, Any] = {}
        for name, value in data.items():
            if _spelling(name) in spelt:
                raise self.error((*key, name), "the key is given twice")
            spelt[_spelling(name)] = value
        try:
            return model.model_validate(spelt)
        except ValidationError as error:
            # A misspelt key also leaves one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
            where = tuple(part for part in first["loc"] if "[" not in str(part))
            if first["type"] == "extra_forbidden":
                known = _keys(model, where[:-1])
                cause = f"unknown key{closest(str(where[-1]), known)}; known keys: {', '.join(known)}"
            elif first["type"] == "missing":
                cause = "this key is missing"
            elif first["type"] == "value_error":
                cause = str(first["ctx"]["error"])
            else:
                cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {first['input']!r:.60}"
            raise self.error((*key, *where), cause) from None


def _spelling(key: object) -> str:
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


def _keys(model: Any, where: Key) -> list[str]:
    """The keys of the section that lies at `where` inside the model."""
    for part in where:
        if isinstance(part, str) and part in model.model_fields:
            model = model.model_fields[part].annotation
            while get_args(model):
                model = next(arg for arg in get_args(model) if arg is not str)
    return list(model.model_fields)
