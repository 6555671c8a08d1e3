"""Finding the state of imported modules that a task depends on and that differs from a fresh import."""

import linecache
import sys
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..assignments import AssignmentQueue, OptionalValue
from ..fingerprint import compute_fingerprint
from ..introspection import (
    MISSING,
    analyze_code,
    classify_module,
    find_code_objects,
    get_instance_dict,
    get_namespace_module,
)
from ..overlay import overlays
from ..packet import fits_marshal_fast_path
from ..reducers.functions import GlobalName
from .module_baselines import Baseline, is_tracked_name, module_baselines

_MAX_SEARCH_SIZE = 1000
_DYNAMIC_ACCESS = frozenset({"getattr", "attrgetter", "vars", "globals", "__dict__", "getmembers"})
_SOURCE_READERS = frozenset(
    {"traceback", "format_exc", "print_exc", "exception", "getsource", "getsourcelines", "linecache"}
)
_DYNAMIC_IMPORT = frozenset({"import_module", "__import__", "modules"})


class _Owner:
    """A user module or one of its classes."""

    def __init__(self, module: ModuleType, target: Any) -> None:
        self.target = target
        self.name: str = module.__name__ if target is module else f"{module.__name__}.{target.__qualname__}"
        self.baseline: Baseline = module_baselines.get(module, target)
        attributes = get_instance_dict(target)
        self.unvisited = dict.fromkeys(self.baseline.values if self.baseline.is_exact else (), MISSING) | {
            name: value for name, value in attributes.items() if is_tracked_name(name, value)
        }


class ModuleTracker:
    """Follows the task's code through the user's modules, by the names that the code contains."""

    def __init__(self, queue: AssignmentQueue, excluded_globals: Container[GlobalName]) -> None:
        self.names: set[str] = set()
        self.has_stores = self.has_in_place_operations = self.has_imports = False
        self.filenames: set[str] = set()
        """The source files of the code that is pickled by value."""
        self.written_globals: set[GlobalName] = set()
        self.modules: dict[str, ModuleType] = {}
        self.owners: dict[int, _Owner] = {}
        self.unchanged_data: dict[int, list[tuple[_Owner, str, object]]] = {}
        """The named mutable values that the worker's own import provides, by id."""
        self._queue = queue
        self._excluded_globals = excluded_globals
        self._visited: dict[int, object] = {}
        self._submodule_names: set[str] = set()

    def add_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        module = get_namespace_module(namespace)
        if (module_category := classify_module(module)) == "library":
            return
        info = analyze_code(code)
        self.names |= info.names
        self.written_globals |= {(namespace.get("__name__", ""), name) for name in info.written_globals}
        self.has_stores |= info.has_stores and module_category == "dynamic"
        self.has_in_place_operations |= info.has_in_place_operations
        if module_category == "user":
            self.add_reference(module)
        else:
            self.filenames.add(code.co_filename)
        self.has_imports |= bool(info.imports)
        packages = [*_list_prefixes(namespace.get("__package__") or "")]
        for imported in info.imports:
            for name in (imported, *(f"{package}.{imported}".rstrip(".") for package in packages)):
                for prefix in _list_prefixes(name):
                    self._add_import(prefix)

    def add_reference(self, value: Any) -> None:
        """Add a function, class or module that the worker gets by importing it."""
        if id(value) in self._visited:
            return
        self._visited[id(value)] = value
        if issubclass(type(value), ModuleType):
            self.modules[value.__name__] = value
            if classify_module(value) == "user":
                self.owners[id(value)] = _Owner(value, value)
        elif isinstance(value, type):
            self._add_class(value)
        elif type(value) is FunctionType:
            self.add_code(value.__code__, value.__globals__)
            if classify_module(sys.modules.get(value.__module__)) == "user":
                self._add_reachable(
                    (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
                )
        else:
            self._add_reachable(getattr(value, "__wrapped__", None))

    def flush(self, find_pickled: Callable[[Collection[int]], Collection[int]]) -> None:
        """Queue what the worker lacks. `find_pickled` returns those ids whose objects are in the pickle."""
        size = None
        while size != (size := (len(self._visited), len(self.names))):
            self._add_dynamic_imports()
            self._add_submodules()
            for owner in [*self.owners.values()]:
                self._visit_attributes(owner)
        self._add_source_lines()
        # A value that the task also reaches in another way must be the same object in its module.
        for key in find_pickled(self.unchanged_data) if self.unchanged_data else ():
            for owner, name, value in self.unchanged_data.pop(key):
                self._override(owner, name, value, has_fallback=False)

    def _add_source_lines(self) -> None:
        """Code that has no file, such as a notebook's cell, has its source only in `linecache`."""
        if not self.names.isdisjoint(_SOURCE_READERS):
            filenames, self.filenames = self.filenames & linecache.cache.keys(), set()
            for filename in sorted(filenames):
                self._queue.add(_set_source, None, {filename: "".join(linecache.getlines(filename))})

    def _add_class(self, cls: type) -> None:
        module = sys.modules.get(cls.__module__)
        if module is not None and classify_module(module) == "user":
            self.add_reference(module)
            if not issubclass(cls, Enum):
                self.owners[id(cls)] = _Owner(module, cls)
            for attribute in (*cls.__bases__, type(cls), *vars(cls).values()):
                if callable(attribute) or hasattr(type(attribute), "__get__"):
                    self._add_reachable(attribute)

    def _add_reachable(self, value: object) -> None:
        for code_object in find_code_objects(value, _MAX_SEARCH_SIZE):
            self.add_reference(code_object)

    def _add_import(self, name: str) -> None:
        if (module := sys.modules.get(name)) is None or id(module) in self._visited:
            return
        if classify_module(module) == "dynamic":
            self._visited[id(module)] = module
            self._queue.add(_keep_modules, None, {name: module})
        else:
            self.add_reference(module)

    def _add_dynamic_imports(self) -> None:
        """Code that imports by a computed name may import any of the page's own modules."""
        if not self.names.isdisjoint(_DYNAMIC_IMPORT):
            self.has_imports = True
            for name, module in [*sys.modules.items()]:
                is_named = name.rpartition(".")[2] in self.names
                if is_named or (not name.startswith("_") and classify_module(module) != "library"):
                    self._add_import(name)

    def _add_submodules(self) -> None:
        """The page has run `import a.b`, which the code relies on although it names only `a`."""
        is_dynamic = not self.names.isdisjoint(_DYNAMIC_ACCESS)
        for package_name, package in [*self.modules.items()]:
            attributes = get_instance_dict(package)
            if "__path__" not in attributes:
                continue
            for name in [*attributes] if is_dynamic else sorted(attributes.keys() & self.names):
                submodule = sys.modules.get(full_name := f"{package_name}.{name}")
                if submodule is attributes[name] is not None and full_name not in self._submodule_names:
                    self._submodule_names.add(full_name)
                    self._queue.add(_import_modules, None, {full_name: None})
                    self._add_import(full_name)

    def _visit_attributes(self, owner: _Owner) -> None:
        is_dynamic = not self.names.isdisjoint(_DYNAMIC_ACCESS)
        for name, value in [*owner.unvisited.items()]:
            is_named = name in self.names or name.startswith("__")
            is_submodule = sys.modules.get(f"{owner.name}.{name}", MISSING) is value is not MISSING
            if is_submodule or (owner.name, name) in self._excluded_globals:
                del owner.unvisited[name]
            elif owner.baseline.is_assigned(name, value) and (
                is_named or is_dynamic or fits_marshal_fast_path([value])
            ):
                del owner.unvisited[name]
                self._override(owner, name, value, has_fallback=not owner.baseline.is_exact)
            elif is_named:
                del owner.unvisited[name]
                self._visit_unassigned(owner, name, value)

    def _visit_unassigned(self, owner: _Owner, name: str, value: object) -> None:
        if owner.baseline.has_fingerprint(name, value):
            fingerprint = compute_fingerprint(value)
            if fingerprint.has_generators or owner.baseline.is_modified(name, fingerprint):
                self._override(owner, name, value, has_fallback=not isinstance(value, Collection))
                return
            self.unchanged_data.setdefault(id(value), []).append((owner, name, value))
            for reference in fingerprint.references:
                if isinstance(reference, FunctionType | type | ModuleType):
                    self.add_reference(reference)
        self._add_reachable(value)

    def _override(self, owner: _Owner, name: str, value: object, *, has_fallback: bool) -> None:
        """With `has_fallback`, the worker keeps its own value if this one cannot be serialized."""
        if value is MISSING:
            self._queue.add(_delete_attributes, owner.target, {name: None})
        else:
            optional = OptionalValue(value, None if has_fallback else f"{owner.name}.{name}")
            self._queue.add(_bind_attributes, owner.target, {name: optional})


def _list_prefixes(dotted_name: str) -> Iterator[str]:
    parts = dotted_name.split(".") if dotted_name else []
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def _keep_modules(_target: None, _modules: dict[str, ModuleType]) -> None:
    """Unpickling a dynamic module has added it to `sys.modules`."""


def _import_modules(_target: None, names: dict[str, None]) -> None:
    for name in names:
        with suppress(ImportError):  # It may work only on the page, and the task may not use it.
            import_module(name)


def _set_source(_target: None, sources: dict[str, str]) -> None:
    entries = {
        name: (len(text), None, text.splitlines(keepends=True), name) for name, text in sources.items()
    }
    _bind_attributes(linecache.cache, entries)


def _bind_attributes(owner: object, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if overlays.active is not None:
            overlays.active.bind(owner, name, value)


def _delete_attributes(owner: object, names: dict[str, None]) -> None:
    _bind_attributes(owner, dict.fromkeys(names, MISSING))
