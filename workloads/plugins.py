"""Built-in things that are one module each. The name `ilr-sa` is the module `ilr_sa` of its package."""

import inspect
import pkgutil
from importlib import import_module
from typing import TypeVar

from workloads.errors import InputError, closest

T = TypeVar("T")


def names(package: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def find(package: str, name: str, base: type[T], noun: str) -> type[T]:
    """The subclass of `base` that the module of this name defines."""
    known = names(package)
    wanted = name.strip().lower().replace("_", "-")
    if wanted in known:
        module = import_module(f"{package}.{wanted.replace('-', '_')}")
        for member in vars(module).values():
            if inspect.isclass(member) and member.__module__ == module.__name__ and issubclass(member, base):
                return member
    others = [other for other in known if other != wanted]
    raise InputError(f'there is no {noun} "{name}"{closest(wanted, others)}; choose from {", ".join(others)}')
