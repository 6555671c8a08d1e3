"""Conservative tests of what a definition's code can do, each of which makes a check unnecessary."""

from collections.abc import Container, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from ..introspection import SCALAR_TYPES, CachedFunction, is_pickled_by_reference
from ..reducers.functions import FunctionTemplate
from .module_tracker import ModuleTracker

_LIBRARY_GATEWAYS = frozenset({"eval", "exec", "__builtins__", "__class__", "help", "breakpoint", "open"})
"""Names by which code can reach a library or a file without importing anything."""
_MUTATORS = frozenset(
    """
    add append appendleft clear difference_update discard extend extendleft insert intersection_update
    move_to_end pop popitem popleft remove reverse rotate setdefault sort subtract symmetric_difference_update
    update __delattr__ __delitem__ __iadd__ __ior__ __setitem__ __dict__ delattr getattr globals setattr vars
    eval exec
    """.split()  # noqa: SIM905
)
"""The methods that change a built-in container, and the builtins that can reach them by a computed name."""
_READ_ONLY_MODULES = frozenset(
    {
        "builtins",
        "math",
        "cmath",
        "dataclasses",
        "enum",
        "typing",
        "_thread",
        "abc",
        "annotationlib",
        "reprlib",
    }
)
"""Their functions change none of their arguments, apart from those in `_MUTATORS`."""


def uses_only_builtins(values: list[Any], tracker: ModuleTracker, namespace_ids: Container[int]) -> bool:
    """Return True if `values` are scalars and by-value functions that reach no library."""
    if tracker.modules or tracker.has_imports or not tracker.names.isdisjoint(_LIBRARY_GATEWAYS):
        return False
    return all(
        type(value) in SCALAR_TYPES
        or (type(value) is tuple and not value)
        or (type(value) is FunctionTemplate and id(value.namespace) in namespace_ids)
        or (type(value) is FunctionType and id(value.__globals__) in namespace_ids)
        for value in values
    )


def is_read_only(values: list[Any], tracker: ModuleTracker) -> bool:
    """Return True if the code cannot change a built-in container or an instance of a by-value class."""
    if tracker.has_in_place_operations or not tracker.names.isdisjoint(_MUTATORS):
        return False
    return _READ_ONLY_MODULES.issuperset([*tracker.modules, *_list_callable_modules(values)])


def _list_callable_modules(values: list[Any]) -> Iterator[str]:
    for value in values:
        if type(value) in {FunctionType, CachedFunction} or isinstance(value, type):
            yield from [value.__module__] if is_pickled_by_reference(value) else ()
        elif type(value) is BuiltinFunctionType and type(value.__self__) is ModuleType:
            yield value.__module__
        elif type(value) is MethodType or callable(value):
            yield type(value).__module__ if is_pickled_by_reference(type(value)) else "builtins"
