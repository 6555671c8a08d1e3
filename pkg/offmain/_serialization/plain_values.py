"""Classifying and copying the items and results of a map without pickling them."""

import gc
from datetime import date, timedelta
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .builtin_types import ATOMIC_TYPES, CONTAINER_TYPES, NUMBER_OR_NONE_TYPES, TEXT_TYPES
from .callbacks import Callback
from .handles import Shared

MAX_FLAT_LENGTH = 256
MAX_SEARCH_DEPTH = 64

_LEAF_TYPES = (type, FunctionType, BuiltinFunctionType, ModuleType, Enum, Shared, Callback, date, timedelta)
"""Their instances are immutable, or are part of a definition and not of an item."""


def copy_flat_value(value: Any) -> tuple[Any, int] | None:
    """Return an independent copy of `value` and its approximate size in bytes.

    Return `None` unless `value` is atomic, or is a short tuple, list or dict of atomic values.
    """
    value_type = type(value)
    if value_type in ATOMIC_TYPES:
        return value, len(value) if value_type in TEXT_TYPES else 8
    if value_type not in CONTAINER_TYPES or len(value) > MAX_FLAT_LENGTH:
        return None
    size = 8
    for part in (*value, *value.values()) if value_type is dict else value:
        if (part_type := type(part)) in TEXT_TYPES:
            size += len(part)
        elif part_type not in NUMBER_OR_NONE_TYPES:
            return None
    return value if value_type is tuple else value.copy(), size + 8 * len(value)


def has_repeated_mutable(items: list[Any]) -> bool:
    """Return True if `items` may reach one mutable object by more than one path."""
    seen_ids, level = set[int](), items
    for _ in range(MAX_SEARCH_DEPTH):
        level_types = set(map(type, level))
        container_types = {cls for cls in level_types - ATOMIC_TYPES if not issubclass(cls, _LEAF_TYPES)}
        if not container_types:
            return False
        is_uniform = container_types == level_types
        containers = level if is_uniform else [value for value in level if type(value) in container_types]
        if tuple in container_types:
            containers = [
                value
                for value in containers
                if type(value) is not tuple or not ATOMIC_TYPES.issuperset(map(type, value))
            ]
        expected_count = len(seen_ids) + len(containers)
        seen_ids.update(map(id, containers))
        if len(seen_ids) < expected_count:
            return True
        level = gc.get_referents(*containers)
    return True
