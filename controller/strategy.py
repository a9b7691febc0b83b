"""From the names that users type to the policy, eviction rule and node behaviour of a run."""

import ast
import copy
import dataclasses
import inspect
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, TypeVar, get_args

from controller.policy import Eviction, Policy
from node_agent.machine import Behaviour, Order, Pull
from node_agent.rules import CachedLayer, find_rule
from workloads import plugins
from workloads.errors import InputError, closest
from workloads.model import Node
from workloads.tables import open_text

PACKAGE = "controller.policies"
PolicyLike = str | Policy | type[Policy]
EvictionLike = str | Eviction | type[Eviction]
T = TypeVar("T", Policy, Eviction)


@dataclass(frozen=True)
class Strategy:
    """Everything that decides in a run. It is never changed, so it serves any number of runs."""

    policy: Policy
    policy_name: str
    behaviour: Behaviour
    eviction: Eviction | None
    """The user's rule, if the run has one."""
    eviction_name: str

    def fresh_policy(self, seed: int) -> Policy:
        policy = copy.deepcopy(self.policy)
        policy.rng = Random(f"{seed} policy")
        return policy


def choose_strategy(
    policy: PolicyLike,
    eviction: EvictionLike | None = None,
    order: str | None = None,
    pull: str | None = None,
    weights: str | Path | None = None,
) -> Strategy:
    """`policy` is `name` or `file.py:Class`, perhaps with settings (`ilr-sa,alpha=0.3`), or the object."""
    made, name = _make(policy, Policy, {"weights": str(Path(weights).resolve())} if weights else {})
    if type(made).place is Policy.place and type(made).decide is Policy.decide:
        raise InputError(f"policy {name} has neither a place nor a decide method")
    rule: EvictionLike = eviction or made.eviction
    settings: dict[str, Any] = {"order": order or made.order, "pull": pull or made.pull}
    for key, allowed in (("order", get_args(Order)), ("pull", get_args(Pull))):
        if settings[key] not in allowed:
            raise InputError(f'{key} is "{settings[key]}"; use {" or ".join(allowed)}')
    if isinstance(rule, str) and ".py" not in rule:
        find_rule(rule)
        return Strategy(made, name, Behaviour(rule.lower(), **settings), None, rule.lower())
    return Strategy(made, name, Behaviour(None, **settings), *_make(rule, Eviction, {}))


def _make(given: str | T | type[T], base: type[T], settings: dict[str, Any]) -> tuple[T, str]:
    made: T
    if isinstance(given, str):
        source, *pairs = (part.strip() for part in given.split(","))
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals:
                raise InputError(f'"{pair}" in "{given}" is no setting; write {source},key=value')
            settings[key.strip().replace("-", "_")] = _literal(value.strip())
        found: Any = (
            _from_file(source, base) if ".py" in source else plugins.find(PACKAGE, source, base, "policy")
        )
        made, name = _construct(found, given), given
    elif isinstance(given, base):
        made, name = copy.copy(given), type(given).__name__
    elif inspect.isclass(given) and issubclass(given, base):
        made, name = _construct(given, given.__name__), given.__name__
    else:
        raise InputError(f"{given!r} is not a name, nor a subclass of testbed.{base.__name__}")
    _configure(made, name, settings)
    return made, name


def _construct(found: type[T], name: str) -> T:
    try:
        return found()
    except Exception as error:
        raise blame(name, error) from error


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def settings_of(made: object) -> dict[str, Any]:
    """The public attributes that hold plain values: what `name,key=value` may set."""
    fields = [field.name for field in dataclasses.fields(made)] if dataclasses.is_dataclass(made) else []
    values = {name: inspect.getattr_static(made, name) for name in dir(made) if not name.startswith("_")}
    plain = {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}
    return {name: plain[name] for name in [*fields, *plain] if name in plain and name != "wake_at"}


def _configure(made: object, name: str, settings: Mapping[str, object]) -> None:
    known = settings_of(made) if settings else {}
    for key, value in settings.items():
        if key not in known:
            raise InputError(f'{name}: no setting "{key}"{closest(key, known)}; it has {", ".join(known)}')
        if isinstance(known[key], str):
            value = "none" if value is None else str(value)
        elif known[key] is not None and not isinstance(value, int | float):
            raise InputError(f'{name}: "{key}" takes a value like {known[key]}, not {value!r}')
        setattr(made, key, value)


def _from_file(source: str, base: type[T]) -> type[T]:
    file, _, class_name = source.rpartition(".py")
    path, class_name = Path(file + ".py").resolve(), class_name.removeprefix(":")
    with open_text(path) as opened:
        code = opened.read()
    # As under `python file.py`, the file may import its neighbours.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"testbed_user_{path.stem}")
    module.__file__ = str(path)
    # Dataclasses look their module up while they are defined. Once it is gone again, the classes are
    # pickled whole, and so reach Ray's processes without the file.
    sys.modules[module.__name__] = module
    try:
        exec(compile(code, path, "exec"), vars(module))
    except Exception as error:
        raise blame(source, error) from error
    finally:
        del sys.modules[module.__name__]
    classes = {
        name: member
        for name, member in vars(module).items()
        if inspect.isclass(member) and issubclass(member, base) and member.__module__ == module.__name__
    }
    if not class_name and len(classes) == 1:
        return next(iter(classes.values()))
    if class_name not in classes:
        there = f"it has {', '.join(classes)}" if classes else "it has none"
        raise InputError(
            f'{path.name}: no subclass of testbed.{base.__name__} called "{class_name}"; {there}'
        )
    return classes[class_name]


def blame(name: str, error: Exception) -> InputError:
    """An exception in a policy or a rule, as a message that names the last line outside any library."""
    if isinstance(error, InputError):
        return InputError(f"{name}: {error}")
    ours = tuple(
        str(Path(__file__).parents[1] / package) for package in ("controller", "node_agent", "testbed")
    )
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith((*ours, sys.prefix, sys.base_prefix))]
    place = "".join(f"{Path(frame.filename).name} line {frame.lineno}: " for frame in users[-1:])
    return InputError(f"{name}: {place}{type(error).__name__}: {error}")


class UserEviction:
    """Answers the nodes' questions with the user's rule, and checks its choices."""

    def __init__(self, strategy: Strategy, nodes: Sequence[Node], seed: int) -> None:
        self._strategy, self._nodes, self._seed = strategy, nodes, seed
        self._rules: dict[int, Eviction] = {}

    def __call__(self, index: int, layers: list[CachedLayer], needed: int, now: float) -> list[str]:
        node, name = self._nodes[index].name, f"eviction rule {self._strategy.eviction_name}"
        if index not in self._rules:
            assert self._strategy.eviction is not None
            self._rules[index] = copy.deepcopy(self._strategy.eviction)
            self._rules[index].rng = Random(f"{self._seed} eviction {node}")
        try:
            victims = dict.fromkeys(self._rules[index].victims(tuple(layers), needed, now))
        except Exception as error:
            raise blame(name, error) from error
        if strangers := victims.keys() - set(layers):
            raise InputError(f"{name} chose {strangers.pop()!r} on {node}, which is not one of its `layers`")
        if (freed := sum(layer.size for layer in victims)) < needed:
            raise InputError(f"{name} freed {freed} bytes on {node}, where {needed} are needed")
        return [layer.name for layer in victims]
