"""What each of the user's modules contained when it was imported, to find what the page has changed since."""

import ast
import inspect
import textwrap
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ..fingerprint import Fingerprint, compute_fingerprint
from ..import_hook import add_import_observer
from ..introspection import (
    MISSING,
    get_instance_dict,
    imported_values,
    is_library_file,
    is_pickled_by_reference,
)
from ..reducers.sentinels import index_module
from .identity_guard import IdentityGuard

_MAX_OBJECT_REFERENCES = 1024


def is_tracked_name(name: str, value: object) -> bool:
    """Return False for the tables and caches that Python, `enum` and `abc` keep in a module or class."""
    is_special = (name[0] == name[-1] == "_" and len(name) > 2) or name == "_abc_impl"
    return not is_special or (inspect.isfunction(value) and not name.startswith("__annotate"))


def is_tracked_data(value: object) -> bool:
    """Return True for a mutable container of any size, and for any other small mutable object."""
    cls = type(value)
    if hasattr(cls, "__get__") and cls not in {MethodType, partial}:
        return False  # A function or another descriptor.
    guard = IdentityGuard([value], max_references=_MAX_OBJECT_REFERENCES)
    return guard.has_mutable_values and (guard.is_complete or issubclass(type(value), Collection))


class Baseline:
    """The attributes of a module, or of one of its classes, at the end of the import."""

    is_exact = True

    def __init__(self, owner: object) -> None:
        attributes = get_instance_dict(owner)
        self.values = {name: value for name, value in attributes.items() if is_tracked_name(name, value)}
        self._fingerprints: dict[str, Fingerprint] = {
            name: compute_fingerprint(value) for name, value in self.values.items() if is_tracked_data(value)
        }

    def is_assigned(self, name: str, value: object) -> bool:
        return self.values.get(name, MISSING) is not value

    def has_fingerprint(self, name: str, _value: object) -> bool:
        return name in self._fingerprints

    def is_modified(self, name: str, fingerprint: Fingerprint) -> bool:
        return self._fingerprints[name].digest != fingerprint.digest


class SourceBaseline(Baseline):
    """For a module that was imported before offmain: only the literals in its source are known.

    Every other data attribute counts as assigned, which at worst sends the worker a value that it has.
    """

    is_exact = False

    def __init__(self, owner: Any) -> None:
        self.values, self._imported_names = {}, set[str]()
        self._module_name = owner.__module__ if isinstance(owner, type) else owner.__name__
        with suppress(OSError, SyntaxError, TypeError):
            tree: Any = ast.parse(textwrap.dedent(inspect.getsource(owner)))
            self.values = dict(_read_literals(tree.body[0].body if isinstance(owner, type) else tree.body))
            aliases = [node for node in ast.walk(tree) if isinstance(node, ast.alias)]
            self._imported_names = {alias.asname or alias.name for alias in aliases}

    def is_assigned(self, name: str, value: object) -> bool:
        if name in self.values:
            return repr(self.values[name]) != repr(value) if type(self.values[name]) is type(value) else True
        if inspect.isfunction(value) or isinstance(value, type):
            is_imported = name in self._imported_names and is_pickled_by_reference(value)
            return not is_imported and (value.__module__, value.__name__) != (self._module_name, name)
        if callable(value) or isinstance(value, ModuleType) or hasattr(type(value), "__get__"):
            return False
        return not IdentityGuard([value], max_references=0).has_mutable_values or is_tracked_data(value)

    def has_fingerprint(self, name: str, value: object) -> bool:
        return name in self.values and is_tracked_data(value)

    def is_modified(self, name: str, fingerprint: Fingerprint) -> bool:
        return False  # `is_assigned` has compared the contents.


def _read_literals(statements: list[ast.stmt]) -> Iterator[tuple[str, object]]:
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    yield name, ast.literal_eval(value)


class _Baselines:
    def __init__(self) -> None:
        self.is_recording = True
        """False in a worker, which compares nothing with its baselines."""
        self._baselines = WeakKeyDictionary[ModuleType, dict[int, Baseline]]()

    def install(self) -> None:
        add_import_observer(lambda path: not is_library_file(path), self._observe_import)

    def get(self, module: ModuleType, owner: object) -> Baseline:
        """`owner` is `module` or a class that it defines."""
        baselines = self._baselines.setdefault(module, {})
        if id(owner) not in baselines:
            baselines[id(owner)] = SourceBaseline(owner)
        return baselines[id(owner)]

    @contextmanager
    def _observe_import(self, module: ModuleType) -> Iterator[None]:
        yield
        # Inspecting the module's objects can run their code. A failure must not fail the import.
        with suppress(Exception):
            index_module(module, is_final=True)
            if self.is_recording:
                owners = [module] + [
                    value
                    for value in vars(module).values()
                    if issubclass(type(value), type) and value.__module__ == module.__name__
                ]
                self._baselines[module] = {id(owner): Baseline(owner) for owner in owners}
                imported_values[module] = {
                    key: baseline.values for key, baseline in self._baselines[module].items()
                }


module_baselines = _Baselines()
