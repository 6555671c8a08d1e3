"""Making the plain data in a shared value read-only, because a write would reach only one worker."""

import gc
import sys
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from functools import cache
from inspect import BufferFlags
from types import MappingProxyType
from typing import Any, NoReturn

from .introspection import SCALAR_TYPES
from .marshal_fallback import install_marshal_fallback
from .object_graph import group_by_type, take_unvisited

_SEQUENCE_MUTATORS = "__setitem__ __delitem__ __iadd__ __imul__ append clear extend insert pop remove reverse"
_DICT_MUTATORS = "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update"
_MUTATORS: dict[type, str] = {
    list: f"{_SEQUENCE_MUTATORS} sort",
    deque: f"{_SEQUENCE_MUTATORS} appendleft extendleft popleft rotate",
    bytearray: f"{_SEQUENCE_MUTATORS} resize",
    array: f"{_SEQUENCE_MUTATORS} byteswap frombytes fromfile fromlist fromunicode",
    dict: _DICT_MUTATORS,
    defaultdict: f"{_DICT_MUTATORS} __setattr__ __delattr__",
    OrderedDict: f"{_DICT_MUTATORS} __setattr__ __delattr__ move_to_end",
    Counter: f"{_DICT_MUTATORS} __setattr__ __delattr__ __iadd__ __isub__ __iand__ subtract",
    set: "__iand__ __ior__ __isub__ __ixor__ add clear discard pop remove update difference_update "
    "intersection_update symmetric_difference_update",
}


def reject_write(container: object, /, *_args: object, **_kwargs: object) -> NoReturn:
    raise TypeError(
        f"This {type(container).__name__} is shared and so read-only: a change would reach only this "
        "worker's copy. Change a copy, made with copy.copy() or, for nested data, copy.deepcopy()."
    )


def _create_writable(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    """Generic code calls `type(container)(...)` to build a new container."""
    return cls.__bases__[0](*args, **kwargs)


def _reduce_to_writable(container: Any, _protocol: int) -> tuple[Any, ...]:
    """Items that may refer to `container` come after its construction, so that cycles can be copied."""
    base = type(container).__bases__[0]
    if base is list:
        return list, (), None, iter(container)
    if base is dict:
        return dict, (), None, None, iter(container.items())
    if base is bytearray:
        return bytearray, (bytes(container),)
    if base is array:
        return array, (container.typecode, container.tobytes())
    return base, *base.__reduce__(container)[1:]  # type: ignore[call-arg]


def _get_read_only_buffer(container: Any, flags: int) -> memoryview:
    if flags & BufferFlags.WRITABLE:
        reject_write(container)
    base: Any = type(container).__bases__[0]
    view: memoryview = base.__buffer__(container, flags)
    return view.toreadonly()


def _get_default(container: defaultdict[Any, Any], key: object) -> Any:
    """Return the default without inserting it. A new container is read-only, so that no write is lost."""
    if container.default_factory is None:
        raise KeyError(key)
    values = [container.default_factory(), object()]
    if type(values[0]) in _MUTATORS and sys.getrefcount(values[0]) == sys.getrefcount(values[1]):
        _convert(values[:1], type(values[0]))
    return values[0]


def _create_read_only_type(base: type) -> type:
    members: dict[str, Any] = dict.fromkeys(["__init__", *_MUTATORS[base].split()], reject_write)
    members |= {"__slots__": (), "__new__": _create_writable, "__reduce_ex__": _reduce_to_writable}
    if base in {bytearray, array}:
        members["__buffer__"] = _get_read_only_buffer
    elif base is defaultdict:
        members["__missing__"] = _get_default
    elif base is set:
        members["__repr__"] = lambda container: repr(set(container))
    # `repr` shows `__name__`, and `pickle` imports `__qualname__`.
    members["__qualname__"] = name = f"ReadOnly{base.__name__.title()}"
    cls = globals()[name] = type(base.__name__, (base,), members)
    return cls


_READ_ONLY_BY_BASE = {base: _create_read_only_type(base) for base in _MUTATORS}
READ_ONLY_TYPES = frozenset(_READ_ONLY_BY_BASE.values())
ReadOnlyList: type  # Defined by `_create_read_only_type`.
_SKIPPED_TYPES = SCALAR_TYPES | READ_ONLY_TYPES | {type}
"""A class is not part of a shared value, and a read-only container has been visited."""


@cache
def _prepare_type(base: type) -> type:
    from .type_layout import inherit_layout

    install_marshal_fallback()
    inherit_layout(_READ_ONLY_BY_BASE[base], base)
    return _READ_ONLY_BY_BASE[base]


def _convert(containers: list[Any], base: type) -> list[Any]:
    from .type_layout import assign_class  # Importing `ctypes` would slow every boot.

    return assign_class(containers, base, _prepare_type(base))


def make_read_only(value: object) -> list[Any]:
    """Convert the containers in `value` in place. Return the other objects in it, which may be mutable."""
    other_objects, level, visited = list[Any](), [value], dict[int, Any]()
    while groups := group_by_type(level, _SKIPPED_TYPES):
        level = []
        for cls, group in groups:
            if type(cls) is type and cls in _MUTATORS:
                level += gc.get_referents(*_convert(group, cls))
            elif issubclass(cls, (tuple, frozenset, MappingProxyType)) and not cls.__dictoffset__:
                level += gc.get_referents(*take_unvisited(group, visited))
            else:
                other_objects += group
    return other_objects


def add_read_only_note(error: BaseException) -> None:
    """NumPy and the buffer protocol say that an object is read-only, but not why."""
    if type(error) is ValueError and "read-only" in str(error):
        error.add_note(
            "An array in a shared value is read-only: a change would reach only this worker's copy. "
            "Change a copy, made with .copy()."
        )
    elif type(error) is TypeError and any(text in str(error) for text in ("read-only memory", "read-write")):
        error.add_note(
            "A buffer that is shared is read-only: a change would reach only this worker's copy. "
            "Change a copy, made with copy.copy()."
        )


def freeze_array(array: Any) -> Any:
    array.flags.writeable = False
    return array
