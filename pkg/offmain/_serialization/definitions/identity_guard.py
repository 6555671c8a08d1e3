"""Proving that objects are unchanged, by comparing the identity of everything that they refer to."""

import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, KeysView, Sequence
from enum import Enum, auto
from functools import partial
from itertools import chain, repeat
from operator import is_
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from offmain._platform import values as js_values

from ..fingerprint import compute_fingerprint, is_offmain_type
from ..introspection import (
    MISSING,
    SCALAR_TYPES,
    CachedFunction,
    get_instance_dict,
    get_native_base,
    is_native_type,
    is_pickled_by_reference,
    overrides_method,
)
from ..overlay import Probe

type Lookup = tuple[dict[str, Any], Sequence[str]]
"""A namespace, and the names in it that must keep their values."""

_LEAF_TYPES = SCALAR_TYPES | {object, FunctionType, CachedFunction, CodeType, type(NotImplemented)}
IMMUTABLE_CONTAINERS = frozenset(
    {tuple, frozenset, BuiltinFunctionType, GenericAlias, MappingProxyType, MethodType, property}
)
_SIZED_CONTAINERS = (list, dict, set, deque)
TRANSPARENT_BASES = frozenset(
    {*_SIZED_CONTAINERS, *IMMUTABLE_CONTAINERS, *SCALAR_TYPES, CellType, OrderedDict, SimpleNamespace}
    | {classmethod, defaultdict, object, partial, staticmethod}
)
"""Types whose mutable state is entirely in the objects that they refer to."""
_CONSTANT_TYPES = {
    "builtins": {"getset_descriptor", "member_descriptor", "method_descriptor", "wrapper_descriptor"},
    "_struct": {"Struct"},
    "annotationlib": {"ForwardRef"},
    "collections": {"_tuplegetter"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "logging": {"Logger", "RootLogger"},
    "numpy": {"ufunc", "_ArrayFunctionDispatcher"},
    "pathlib": {"PosixPath", "PurePosixPath", "PureWindowsPath"},
    "re": {"Pattern"},
    "uuid": {"UUID"},
}
_BYTES_PER_REFERENCE = 64
"""Hashing this many bytes takes about as long as comparing one reference."""


class _Check(Enum):
    NONE = auto()
    CHILDREN = auto()
    """The object is immutable, but what it contains may not be."""
    SHALLOW = auto()
    REFERENTS = auto()
    FINGERPRINT = auto()
    REFERENTS_AND_FINGERPRINT = auto()


def is_constant_type(cls: type) -> bool:
    """Return True for a library type whose instances never change, apart from internal caches."""
    is_listed = cls.__module__ == "typing" or cls.__name__ in _CONSTANT_TYPES.get(cls.__module__, ())
    return is_listed and is_pickled_by_reference(cls)


def has_instance_dict(cls: type) -> bool:
    """Return False also for a proxy whose `__dict__` is a property, because reading that runs its code."""
    namespaces = map(get_instance_dict, cls.__mro__)
    descriptor = next((namespace["__dict__"] for namespace in namespaces if "__dict__" in namespace), None)
    return type(descriptor) in {GetSetDescriptorType, MemberDescriptorType}


def _choose_check(cls: type) -> _Check:
    if cls in _LEAF_TYPES or issubclass(cls, (type, ModuleType, Enum)) or js_values.is_js_type(cls):
        return _Check.NONE
    if cls in IMMUTABLE_CONTAINERS:
        return _Check.CHILDREN
    if is_constant_type(cls):
        return _Check.NONE
    if is_offmain_type(cls):
        return _Check.SHALLOW
    if get_native_base(cls) not in TRANSPARENT_BASES:
        return _Check.FINGERPRINT
    if not is_native_type(cls) and overrides_method(cls, "__reduce_ex__", "__reduce__", "__getstate__"):
        return _Check.REFERENTS_AND_FINGERPRINT
    return _Check.REFERENTS


class IdentityGuard:
    """A record of some objects' state. A function, class or module is watched only if it is a target."""

    def __init__(
        self,
        values: Iterable[object],
        targets: Iterable[object] = (),
        *,
        lookups: Sequence[Lookup] = (),
        probes: Sequence[Probe] = (),
        ignored: Iterable[object] = (),
        max_references: int = sys.maxsize,
    ) -> None:
        """Watch `values` at every depth, and the direct attributes or items of `targets`."""
        self.is_complete = True
        """False if `max_references` was reached. Of the remaining containers, only the length is watched."""
        self._ignored = {id(value): value for value in ignored}
        self._objects: list[Any] = []
        self._dicts: list[dict[Any, Any]] = []
        self._sized: list[Any] = []
        self._opaque: list[Any] = []
        self._budget = max_references
        self._walk([*values])
        self.has_mutable_values = bool(self._objects or self._sized or self._opaque) or not self.is_complete
        for target in {id(target): target for target in targets}.values():
            self._watch(target)
        self._probes = probes
        self._lookups: list[Lookup] = []
        self._unbound_names: list[tuple[KeysView[str], list[str]]] = []
        for namespace, names in lookups:
            if bound_names := [name for name in names if name in namespace]:
                self._lookups.append((namespace, bound_names))
            if unbound_names := [name for name in names if name not in namespace]:
                self._unbound_names.append((namespace.keys(), unbound_names))
        self.has_values = bool(self._objects or self._lookups or probes or self.has_mutable_values)
        """False if it only requires some names to stay unbound, as those of builtins do."""
        self._references, self._lengths = self._read_references(), [*map(len, self._sized)]
        self._fingerprint = compute_fingerprint(self._opaque, self._ignored) if self._opaque else None

    @property
    def is_empty(self) -> bool:
        return not (self.has_values or self._unbound_names)

    def is_valid(self) -> bool:
        for keys, names in self._unbound_names:
            if not keys.isdisjoint(names):
                return False
        if not self.has_values:
            return True
        references = self._read_references()
        return (
            len(references) == len(self._references)
            and all(map(is_, references, self._references))  # noqa: B912 (a keyword doubles its cost)
            and (not self._sized or [*map(len, self._sized)] == self._lengths)
            and (not self._probes or all(read() == expected for read, expected in self._probes))
            and (
                self._fingerprint is None
                or compute_fingerprint(self._opaque, self._ignored).digest
                == (self._fingerprint.digest or b"")
            )
        )

    def _read_references(self) -> list[Any]:
        references = gc.get_referents(*self._objects) if self._objects else []
        if self._dicts:  # The garbage collector does not visit string keys.
            references += chain.from_iterable(map(dict.keys, self._dicts))
        for namespace, names in self._lookups:
            references += map(namespace.get, names, repeat(MISSING))
        return references

    def _watch(self, target: Any) -> None:
        attributes = target if type(target) is dict else get_instance_dict(target)
        if attributes is target or type(target).__dictoffset__:
            self._objects.append(attributes)
            self._dicts.append(attributes)
        if attributes is not target:
            self._objects.append(target)

    def _walk(self, pending: list[Any]) -> None:
        checks, seen = dict.fromkeys(_LEAF_TYPES, _Check.NONE), set(self._ignored)
        for value in pending:
            if (check := checks.get(cls := type(value))) is None:
                check = checks[cls] = _choose_check(cls)
            if check is _Check.NONE or id(value) in seen:
                continue
            seen.add(id(value))
            if check is _Check.CHILDREN:
                if not _LEAF_TYPES.issuperset(map(type, children := gc.get_referents(value))):
                    pending += children if self._consume_budget(len(children)) else ()
            elif check is _Check.SHALLOW:
                self._watch(value)
            else:
                if check is not _Check.REFERENTS:
                    self._watch_opaque(value)
                if check is not _Check.FINGERPRINT:
                    pending += self._watch_referents(value)

    def _watch_referents(self, value: Any) -> list[Any]:
        """Return the objects that `value` refers to."""
        cls = type(value)
        is_sized = cls in _SIZED_CONTAINERS or (
            issubclass(cls, _SIZED_CONTAINERS) and not overrides_method(cls, "__len__")
        )
        if is_sized:
            self._sized.append(value)
        if not self._consume_budget(len(value) + 1 if is_sized else 1):
            return []
        attributes = [get_instance_dict(value)] if cls.__dictoffset__ and has_instance_dict(cls) else []
        self._objects.append(value)
        if issubclass(cls, dict):
            self._dicts.append(value)
        return gc.get_referents(value) + attributes

    def _watch_opaque(self, value: object) -> None:
        is_limited = self._budget < sys.maxsize // 2
        if not is_limited or (
            self._budget > 0
            and self._consume_budget(
                compute_fingerprint(value, self._ignored).size // _BYTES_PER_REFERENCE + 1
            )
        ):
            self._opaque.append(value)
        else:
            self.is_complete = False

    def _consume_budget(self, reference_count: int) -> bool:
        if reference_count > self._budget:
            self.is_complete = False
            return False
        self._budget -= reference_count
        return True
