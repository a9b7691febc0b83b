"""The user's files that a sweep depends on: to notice that they changed, and to ship them to a cluster."""

import ast
import hashlib
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from controller.strategy import Strategy


def with_files(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of a scenario's data in which each file's path has gone through `change`."""
    if isinstance(data, list | tuple):
        return [with_files(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        key: change(str(value))
        if str(key).endswith("file") and isinstance(value, str | Path)
        else with_files(value, change)
        for key, value in data.items()
    }


def weights_of(strategy: Strategy) -> Path | None:
    given = getattr(strategy.policy, "weights", None)
    return Path(given).resolve() if isinstance(given, str | Path) and Path(given).is_file() else None


def deciders(strategy: Strategy) -> list[object]:
    return [strategy.policy] if strategy.eviction is None else [strategy.policy, strategy.eviction]


def source_files(decider: object) -> list[Path]:
    """The files that define a policy or a rule, unless they are installed and so on every machine."""
    ours = Path(__file__).parents[2]
    installed = (Path(sys.prefix), Path(sys.base_prefix), ours / "controller", ours / "testbed")
    files = [_defined_in(kind) for kind in type(decider).__mro__]
    return [file for file in files if file and not any(map(file.is_relative_to, installed))]


def _defined_in(kind: type) -> Path | None:
    # A class from `file.py:Class` has no module to look up, but its methods remember their globals.
    names = [getattr(member, "__globals__", {}) for member in vars(kind).values()]
    names += [vars(sys.modules[kind.__module__])] if kind.__module__ in sys.modules else []
    files = [scope.get("__file__") for scope in names if scope.get("__name__") == kind.__module__]
    return next((Path(file).resolve() for file in files if file and Path(file).is_file()), None)


def with_siblings(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, however indirectly."""
    found = [file]
    for module in found:
        for name in _imported(module):
            near = [file.parent / f"{name}.py", *sorted((file.parent / name).rglob("*.py"))]
            found += [path for path in near if path.is_file() and path not in found]
    return found


def _imported(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # the run that imports it will say so
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    ours = ("testbed", "controller", "node_agent", "registry", "workloads")
    yield from (top for name in names if (top := name.partition(".")[0]) not in ours)


def state_of(decider: object) -> str:
    """Text that differs between two policies, or two rules, of the same source files that may act apart."""
    kind = type(decider)
    if kind.__module__ == "__main__" and not _defined_in(kind):
        return secrets.token_hex()  # typed into a notebook, so there is no telling whether it changed
    values = sorted((name, value) for name, value in vars(decider).items() if name != "weights")
    return f"{kind.__qualname__} {values}"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
