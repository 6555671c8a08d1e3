"""A record of state that outlives a task, at any depth, to compare with later."""

import _thread
import asyncio
import gc
from collections import deque
from collections.abc import Callable, Container, Iterable
from enum import Enum
from functools import cached_property, partial
from itertools import chain, repeat
from operator import is_
from types import (
    CodeType,
    FunctionType,
    GeneratorType,
    ModuleType,
)
from typing import Any, NamedTuple, override

from offmain._platform import values as js_values
from offmain._serialization.definitions.identity_guard import (
    IMMUTABLE_CONTAINERS,
    TRANSPARENT_BASES,
    IdentityGuard,
    has_instance_dict,
    is_constant_type,
)
from offmain._serialization.fingerprint import is_offmain_type
from offmain._serialization.identity import get_received_token
from offmain._serialization.introspection import (
    MISSING,
    SCALAR_TYPES,
    CachedFunction,
    get_instance_dict,
    get_native_base,
    is_library_definition,
    is_library_namespace,
    is_native_type,
    overrides_method,
)
from offmain._serialization.object_graph import group_by_type, take_unvisited
from offmain._serialization.overlay import Probe, overlays
from offmain._serialization.random_streams import is_generator_type
from offmain._serialization.read_only import READ_ONLY_TYPES

type Namespace = dict[str, Any]

_SYNCHRONIZATION_MODULES = frozenset({"_thread", "asyncio.locks"})
"""A cancelled task releases their objects as it unwinds."""
_INTERNAL_CACHE_NAMES = frozenset({"_abc_impl", "_value2member_map_"})
_SINGLEDISPATCH_CACHE_NAMES = frozenset({"dispatch_cache", "cache_token"})
_TRANSPARENT_BASES = TRANSPARENT_BASES | {GeneratorType, _thread._local}
_MAX_CACHING_INSTANCES = 1000
"""For more instances of a class than this, filling a `cached_property` counts as a change."""


class _NamespaceRecord(NamedTuple):
    namespace: Namespace
    names: Container[str] | None
    """The names to watch, or `None` for all."""
    cache_names: Container[str]
    """Adding one of these is no change."""
    entries: Namespace


def _is_tracked(name: object, value: object) -> bool:
    """Imports, warnings, `pickle` and lazy annotations also add names to a module or class."""
    if type(name) is str and (name in _INTERNAL_CACHE_NAMES or name[:2] == name[-2:] == "__"):
        return type(value) is FunctionType and not name.startswith("__annotate")
    return value is not MISSING


def _read_own_entries(namespace: Namespace, names: Container[str] | None) -> Namespace:
    """Return the tracked entries of `namespace` as they are when no overlay is active."""
    entries = namespace.copy()
    for owner, name, value in reversed(overlays.active._displaced if overlays.active else ()):
        if owner is namespace or get_instance_dict(owner) is namespace:
            entries[name] = value
    return {
        name: value
        for name, value in entries.items()
        if _is_tracked(name, value) and (names is None or name in names)
    }


def _is_stateless_type(cls: type) -> bool:
    """Return True if no change to an instance of `cls` can be partial state."""
    return (
        cls is object
        or cls is CodeType
        or issubclass(cls, (asyncio.AbstractEventLoop, asyncio.Future))
        or js_values.is_js_type(cls)
        or is_constant_type(cls)
        or is_offmain_type(cls)
        or is_generator_type(cls)
        or (cls.__module__ in _SYNCHRONIZATION_MODULES and cls is not _thread._local)
    )


class StateBaseline(IdentityGuard):
    """An `IdentityGuard` that also follows the user's functions, classes and modules."""

    def __init__(
        self, values: Iterable[object], namespaces: Iterable[Namespace], excluded_ids: Container[int]
    ) -> None:
        """`excluded_ids` has the ids of the namespaces that have their own baseline."""
        self._excluded_ids = excluded_ids
        self._namespaces: dict[int, _NamespaceRecord] = {}
        self._library_namespace_ids = set[int]()
        self._state_probes: list[Probe] = []
        self._cache_probes: list[Probe] = []
        roots = [*values]
        for namespace in namespaces:
            roots += self._watch_namespace(namespace)
        super().__init__(roots, probes=self._state_probes)
        self._raw_namespaces = [record.namespace for record in self._namespaces.values()]
        self._raw_values = gc.get_referents(*self._raw_namespaces)

    @property
    @override
    def is_empty(self) -> bool:
        return super().is_empty and not self._namespaces

    @property
    def reference_count(self) -> int:
        """An estimate of the cost of `is_valid`."""
        return len(self._references) + len(self._raw_values) + 1

    @override
    def is_valid(self) -> bool:
        return self._are_namespaces_unchanged() and super().is_valid()

    def has_new_cache_entries(self) -> bool:
        """A new `cache` or `cached_property` result is no change, but this baseline does not cover it."""
        return any(read() != expected for read, expected in self._cache_probes)

    def _are_namespaces_unchanged(self) -> bool:
        raw_values = gc.get_referents(*self._raw_namespaces)
        if len(raw_values) == len(self._raw_values) and all(
            map(is_, raw_values, self._raw_values, strict=True)
        ):
            return True
        for namespace, names, cache_names, expected in self._namespaces.values():
            entries = _read_own_entries(namespace, names)
            if not expected.keys() <= entries.keys() or any(
                expected.get(name, MISSING) is not value and type(value) is not ModuleType
                for name, value in entries.items()
                if name in expected or name not in cache_names
            ):
                return False
        return True

    @override
    def _walk(self, pending: list[Any]) -> None:
        visited: dict[int, Any] = {}
        visitors: dict[int, Callable[[list[Any]], list[Any]]] = {}
        while groups := group_by_type(pending, SCALAR_TYPES):
            pending = []
            for cls, group in groups:
                if id(cls) not in visitors:
                    visitors[id(cls)] = self._choose_visitor(cls)
                if unvisited := take_unvisited(group, visited):
                    pending += visitors[id(cls)](unvisited)

    def _choose_visitor(self, cls: type) -> Callable[[list[Any]], list[Any]]:
        """Return a function that watches instances of `cls`, and returns the objects to visit next."""
        if type(cls) is type and (cls in IMMUTABLE_CONTAINERS or cls in READ_ONLY_TYPES):
            return lambda group: gc.get_referents(*group)
        for base, visit in (
            (type, self._visit_class),
            (FunctionType, self._visit_function),
            (CachedFunction, self._visit_cached_function),
            (ModuleType, lambda module: self._visit_globals(get_instance_dict(module))),
        ):
            if issubclass(cls, base):
                return lambda group: [child for value in group for child in visit(value)]
        is_library = is_library_definition(cls)
        if _is_stateless_type(cls) or (is_library and issubclass(cls, Enum)):
            return lambda _: []
        # A package's pickled state leaves out the caches that it fills when an object is read.
        has_pickled_state = is_library and overrides_method(cls, "__reduce_ex__", "__getstate__")
        if get_native_base(cls) in _TRANSPARENT_BASES and not has_pickled_state:
            return self._visit_transparent
        return self._visit_opaque

    def _visit_transparent(self, group: list[Any]) -> list[Any]:
        cls = type(group[0])
        # Creating an instance's dictionary changes its referents, so that must happen first.
        children = (
            [*map(object.__getattribute__, group, repeat("__dict__"))] if has_instance_dict(cls) else []
        )
        if children and len(group) <= _MAX_CACHING_INSTANCES and (names := _list_cached_properties(cls)):
            self._cache_probes += [(attributes.__len__, len(attributes)) for attributes in children]
            return [cls, *chain(*(self._watch_namespace(child, cache_names=names) for child in children))]
        self._objects += group
        if issubclass(cls, dict):
            self._dicts += group
        if issubclass(cls, (list, dict, set, deque)) and not overrides_method(cls, "__len__"):
            self._sized += group
        return children + gc.get_referents(*group)

    def _visit_opaque(self, group: list[Any]) -> list[Any]:
        cls = type(group[0])
        base = get_native_base(cls)
        if (base.__module__, base.__name__) == ("numpy", "ndarray"):
            self._opaque += [array for array in group if array.flags.writeable or array.dtype.hasobject]
        elif (base.__module__, base.__name__) == ("sqlite3", "Connection"):
            self._state_probes += [
                (partial(_count_changes, database), _count_changes(database)) for database in group
            ]
        else:
            self._opaque += group
        return [] if is_native_type(cls) or is_library_definition(cls) else self._visit_transparent(group)

    def _visit_class(self, cls: type) -> list[Any]:
        if is_native_type(cls) or is_library_definition(cls):
            return []
        names = None
        if get_received_token(cls) is not None:  # Each task gets the page's version of its other attributes.
            names = overlays.initializer_attributes.get(id(cls), (cls, set()))[1]
        return [*cls.__bases__, type(cls), *self._watch_namespace(get_instance_dict(cls), names)]

    def _visit_function(self, function: FunctionType) -> list[Any]:
        children: list[Any] = self._visit_globals(function.__globals__)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if id(function.__globals__) in self._library_namespace_ids:
            return [cell for name, cell in cells.items() if name not in _SINGLEDISPATCH_CACHE_NAMES]
        children += (*cells.values(), function.__defaults__, function.__kwdefaults__)
        return [*children, *self._watch_namespace(vars(function))]

    def _visit_cached_function(self, function: Any) -> list[Any]:
        """Watch the results that are in the cache, but not which results those are."""
        wrapped = getattr(function, "__wrapped__", None)
        if type(wrapped) is FunctionType and is_library_namespace(wrapped.__globals__):
            return []
        self._cache_probes.append((lambda: function.cache_info().misses, function.cache_info().misses))
        referents = gc.get_referents(function)
        if function.cache_info().maxsize is None:
            return gc.get_referents(*(table for table in referents if type(table) is dict))
        # A bounded cache refers to each key and result directly, and then to its own tables.
        return [*referents[: 3 * function.cache_info().currsize + 1], wrapped]

    def _visit_globals(self, namespace: Namespace) -> list[Any]:
        key = id(namespace)
        if key in self._excluded_ids or key in self._library_namespace_ids or key in self._namespaces:
            return []
        if is_library_namespace(namespace):
            self._library_namespace_ids.add(key)
            return []
        return self._watch_namespace(namespace)

    def _watch_namespace(
        self, namespace: Namespace, names: Container[str] | None = None, cache_names: Container[str] = ()
    ) -> list[Any]:
        if id(namespace) in self._namespaces or (names is not None and not names):
            return []
        entries = _read_own_entries(namespace, names)
        self._namespaces[id(namespace)] = _NamespaceRecord(namespace, names, cache_names, entries)
        return [*entries.values()]


def _list_cached_properties(cls: type) -> set[str]:
    """Return no names unless an instance's dictionary holds all of its state."""
    namespaces = [*map(get_instance_dict, cls.__mro__)]
    if get_native_base(cls) is not object or any(namespace.get("__slots__") for namespace in namespaces):
        return set()
    return {
        name
        for namespace in namespaces
        for name, value in namespace.items()
        if type(value) is cached_property
    }


def _count_changes(database: Any) -> int | None:
    try:
        count: int = database.total_changes
    except database.ProgrammingError:  # It is closed.
        return None
    return count
