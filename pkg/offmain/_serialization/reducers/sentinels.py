"""Objects whose identity is their meaning, such as `MISSING = object()`.

A sentinel compares by identity and has no attributes, or is bound to a variable and has only scalar ones.
One that a module created when it was imported is pickled by name. Any other has a token: each worker has one
copy of it, and a copy that a task returns unchanged becomes the page's own object again.
"""

import marshal
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from ..assignments import Reduced
from ..identity import ObjectTable, create_token
from ..introspection import (
    SCALAR_TYPES,
    classify_module,
    get_instance_dict,
    get_module_attribute,
    get_native_base,
    is_native_type,
    overrides_method,
)
from ..overlay import mark_external, overlays

_MARSHAL_VERSION = 2
"""The last version whose output does not depend on reference counts."""
_STATE_TYPES = SCALAR_TYPES - {range}


class _Copy(NamedTuple):
    token: bytes
    state: bytes


class _Location(NamedTuple):
    value: object
    module_name: str
    path: str
    state: bytes | None


_ids_by_key: dict[bytes | _Copy, int] = {}
_sentinels = ObjectTable[bytes | _Copy](lambda key: _ids_by_key.pop(key, None))
"""The token of each of this interpreter's own sentinels, and the origin of each copy."""
_locations: dict[int, _Location] = {}
_indexed_sizes: dict[str, int | None] = {}
"""The size of each module when it was indexed. `None` marks a user module, indexed once at its import."""


def can_be_sentinel(cls: type) -> bool:
    if cls is object or is_native_type(cls):
        return cls is object
    has_slots = any(
        set(vars(base).get("__slots__", ())) - {"__dict__", "__weakref__"} for base in cls.__mro__
    )
    return get_native_base(cls) is object and not has_slots and not overrides_method(cls, "__eq__", "__del__")


def _get_state(value: object) -> bytes | None:
    """Return the attributes of `value` in a comparable form, or `None` if one is not a scalar."""
    attributes = get_instance_dict(value)
    if not _STATE_TYPES.issuperset(map(type, attributes.values())):
        return None
    return marshal.dumps(attributes, _MARSHAL_VERSION)


def index_module(module: ModuleType, *, is_final: bool = False) -> None:
    """Record the sentinels among the module's globals and the attributes of its classes."""
    namespace = get_instance_dict(module)
    name = namespace["__name__"]
    _indexed_sizes[name] = None if is_final else len(namespace)
    for path, value in _find_candidates(namespace):
        is_new = id(value) not in _locations and id(value) not in _sentinels.values
        if is_new and (state := _get_state(value)) is not None:
            _locations[id(value)] = _Location(value, name, path, state)


def _find_candidates(namespace: dict[str, Any]) -> Iterator[tuple[str, object]]:
    candidate_types = {cls for cls in {*map(type, namespace.values())} if can_be_sentinel(cls)}
    for name, value in [*namespace.items()]:
        if type(value) in candidate_types and not name.startswith("__"):
            yield name, value
        elif issubclass(type(value), type) and vars(value).get("__module__") == namespace["__name__"]:
            items = vars(value).items() if object in map(type, vars(value).values()) else ()
            yield from ((f"{name}.{key}", item) for key, item in items if type(item) is object)


def _update_index(module_name: str) -> None:
    module = sys.modules.get(module_name)
    if type(module) is not ModuleType or _indexed_sizes.get(module_name, 0) in {None, len(vars(module))}:
        return
    if classify_module(module) != "dynamic":
        with suppress(AttributeError, TypeError):  # It has a name that is no string, or an unhashable class.
            index_module(module)


def _find_location(value: object) -> Reduced | None:
    if (location := _locations.get(id(value))) is None or location.state != _get_state(value):
        return None
    try:
        is_bound = location.module_name in sys.modules and get_module_attribute(*location[1:3]) is value
    except AttributeError:
        is_bound = False
    return (get_external_attribute, location[1:3]) if is_bound else None


def get_external_attribute(module_name: str, path: str) -> object:
    return mark_external(get_module_attribute(module_name, path))


class SentinelReducer:
    def __init__(self, bound_ids: Container[int], keepalive: list[object], *, is_reply: bool) -> None:
        """`bound_ids` identifies the values of the variables and attributes in the pickle."""
        self._bound_ids = bound_ids
        self._keepalive = keepalive
        self._is_reply = is_reply
        self._main_ids = (
            set() if is_reply else {*map(id, get_instance_dict(sys.modules["__main__"]).values())}
        )
        self._has_indexed_all = False

    def create_reducer(self, cls: type, fallback: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
        """Return a reducer for instances of `cls`, which passes all but sentinels to `fallback`."""
        _update_index(cls.__module__)
        known_ids, bound_ids, main_ids = _sentinels.values, self._bound_ids, self._main_ids
        has_plain_dict = cls.__dictoffset__ and not overrides_method(cls, "__getattribute__")
        get_attributes = vars if has_plain_dict else get_instance_dict

        def reduce(value: object) -> Any:
            key = id(value)
            is_bound = key in known_ids or key in _locations or key in bound_ids or key in main_ids
            if (is_bound or not get_attributes(value)) and (reduced := self._reduce(value)) is not None:
                self._keepalive.append(value)
                return reduced
            return NotImplemented if fallback is None else fallback(value)

        return reduce

    def _reduce(self, value: object) -> Reduced | None:
        if (state := _get_state(value)) is None:
            return None
        if (key := _sentinels.values.get(id(value))) is None:
            if (located := self._find_in_modules(value)) is not None or self._is_reply:
                return located
            _register(value, key := create_token())
        if isinstance(key, _Copy):
            return (_get_sentinel, (key.token, type(value), state)) if key.state == state else None
        return _get_sentinel, (key, type(value), state)

    def _find_in_modules(self, value: object) -> Reduced | None:
        could_be_anywhere = classify_module(sys.modules.get(type(value).__module__)) != "dynamic"
        if id(value) not in _locations and could_be_anywhere and not self._has_indexed_all:
            self._has_indexed_all = True
            for module_name in [*sys.modules]:
                _update_index(module_name)
        return _find_location(value)


def _register(value: object, key: bytes | _Copy) -> None:
    _sentinels.set(value, key)
    _ids_by_key[key] = id(value)


def _get_sentinel(token: bytes, cls: type, state: bytes) -> object:
    if token in _ids_by_key:
        return _sentinels.get_key(_ids_by_key[token])
    key = _Copy(token, state)
    value = _sentinels.get_key(_ids_by_key[key]) if key in _ids_by_key else None
    if value is None or type(value) is not cls or _get_state(value) != state:
        _sentinels.remove(id(value))  # A task changed it, so it is an ordinary object now.
        value = object.__new__(cls)
        get_instance_dict(value).update(marshal.loads(state))
        _register(value, key)
    if (
        cls.__dictoffset__
        and (overlay := overlays.active) is not None
        and id(value) not in overlay.attributes
    ):
        overlay.attributes[id(value)], overlay.is_extended = (value, get_instance_dict(value).copy()), True
    return value
