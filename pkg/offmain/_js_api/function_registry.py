"""Runs in a worker: imports a pool's modules, and lists their public functions and classes."""

import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from inspect import (
    isasyncgenfunction,
    isclass,
    iscoroutinefunction,
    isfunction,
    isgeneratorfunction,
    unwrap,
)
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

MODULE_DIRECTORY = Path("/modules")

type CallableType = Literal["function", "coroutine", "generator"]
type Function = Callable[..., Any]

functions: dict[str, Function] = {}
"""The public functions and classes of the listed modules, by kind."""


class _ModuleFinder:
    """Finds a pool's `modules`. They are not on `sys.path`, which all pools of a page share."""

    def __init__(self, names: Container[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._names:
            return None
        # The other finders include the import hook that tracks a module's state for cancellation.
        finders = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(name, [str(MODULE_DIRECTORY)], None) for finder in finders)
        return next(filter(None, specs), None)


def import_modules(sources: Mapping[str, bytes], imports: Iterable[str]) -> None:
    """Fill `functions`. `sources` has the content of each of `modules`, by name."""
    MODULE_DIRECTORY.mkdir(exist_ok=True)
    for name, source in sources.items():
        (MODULE_DIRECTORY / f"{name}.py").write_bytes(source)
    other_finders = [finder for finder in sys.meta_path if type(finder) is not _ModuleFinder]
    sys.meta_path[:] = [_ModuleFinder(sources), *other_finders]
    functions.clear()
    for module_name in (*sources, *imports):
        exports = _list_exports(import_module(module_name))
        functions.update({f"{module_name}.{name}": function for name, function in exports})


def _list_exports(module: ModuleType) -> Iterator[tuple[str, Function]]:
    """Yield the public functions and classes that `module` defines or lists in `__all__`."""
    listed_names = {*getattr(module, "__all__", ())}
    for name in dict.fromkeys([*vars(module), *sorted(listed_names)]):
        if name.startswith("_") or not callable(value := getattr(module, name, None)):
            continue
        if name in listed_names or _get_defining_module(value) == module.__name__:
            yield name, value


def _get_defining_module(value: Function) -> str | None:
    definition = value if isclass(value) else unwrap(value)
    return definition.__module__ if isclass(definition) or isfunction(definition) else None


def get_callable_type(function: Function) -> CallableType:
    if iscoroutinefunction(function):
        return "coroutine"
    layers = (function, unwrap(function))
    is_generator = any(isgeneratorfunction(layer) or isasyncgenfunction(layer) for layer in layers)
    return "generator" if is_generator else "function"


def list_methods(instance: object) -> dict[str, Function]:
    """Return the public methods of `instance`, by name. No property is evaluated."""
    cls = type(instance)
    members = {name: getattr(cls, name, None) for name in dir(cls) if not name.startswith("_")}
    return {
        name: getattr(instance, name)
        for name, member in members.items()
        if callable(member) and not isclass(member)
    }
