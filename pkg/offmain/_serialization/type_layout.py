"""Changing the class of built-in containers in place, which Python code cannot do.

Unlike a copy, this keeps every reference to a container valid, including those in tuples and in instances.
It writes to CPython's type objects. The interpreter itself then checks that the two layouts are compatible.
"""

import ctypes
from itertools import compress, repeat, tee
from operator import is_, not_
from typing import Any

# Indexes of pointer-sized fields in `PyTypeObject`, `PyMappingMethods` and `PySequenceMethods`.
_TP_AS_SEQUENCE, _TP_AS_MAPPING, _TP_FLAGS, _TP_FREE = 13, 14, 21, 40
_MP_SUBSCRIPT, _SQ_CONTAINS = 1, 7
_IMMUTABLE_TYPE_FLAG, _HAVE_GC_FLAG = 1 << 8, 1 << 14


def _get_field(address: int, index: int) -> ctypes.c_size_t:
    return ctypes.c_size_t.from_address(address + index * ctypes.sizeof(ctypes.c_size_t))


def _get_flags(cls: type) -> ctypes.c_size_t:
    flags = _get_field(id(cls), _TP_FLAGS)
    if flags.value != cls.__flags__:
        raise RuntimeError("Cannot make a shared value read-only: PyTypeObject has an unknown layout.")
    return flags


def inherit_layout(subclass: type, base: type) -> None:
    """Give `subclass`, which must have no instances yet, the allocator and the C lookups of `base`."""
    flags = _get_flags(subclass)
    if not base.__flags__ & _HAVE_GC_FLAG:
        flags.value &= ~_HAVE_GC_FLAG
        _get_field(id(subclass), _TP_FREE).value = _get_field(id(base), _TP_FREE).value
    # A subclass otherwise looks up `__getitem__` and `__contains__` by name on each use.
    for table_index, slot_index in ((_TP_AS_MAPPING, _MP_SUBSCRIPT), (_TP_AS_SEQUENCE, _SQ_CONTAINS)):
        if base_table := _get_field(id(base), table_index).value:
            table = _get_field(id(subclass), table_index).value
            _get_field(table, slot_index).value = _get_field(base_table, slot_index).value


def assign_class(values: list[Any], base: type, subclass: type) -> list[Any]:
    """Set `__class__` to `subclass` on those `values` whose type is `base`, and return each of them once."""
    # The filter is lazy, so a second occurrence of a value is tested after its first has been converted.
    targets, converted = tee(compress(values, map(is_, map(type, values), repeat(base))))
    flags = _get_flags(base)
    immutable_flag = flags.value & _IMMUTABLE_TYPE_FLAG
    flags.value &= ~_IMMUTABLE_TYPE_FLAG
    try:
        return [*compress(converted, map(not_, map(setattr, targets, repeat("__class__"), repeat(subclass))))]
    finally:
        flags.value |= immutable_flag
