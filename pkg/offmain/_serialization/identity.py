"""Tokens that give an object one identity across the page and its workers."""

import os
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, ref

_MIN_PURGE_SIZE = 64


class ObjectTable[V]:
    """A mapping by identity that does not keep its keys alive.

    A key that supports no weak reference is dropped when the table has doubled in size, if nothing else
    refers to it.
    """

    def __init__(self, on_remove: Callable[[V], object] | None = None) -> None:
        self.values: dict[int, V] = {}
        self._weak_keys: dict[int, ref[Any]] = {}
        self._strong_keys: dict[int, object] = {}
        self._on_remove = on_remove
        self._purge_size = _MIN_PURGE_SIZE

    def get_key(self, key_id: int) -> object:
        return self._weak_keys[key_id]() if key_id in self._weak_keys else self._strong_keys[key_id]

    def set(self, key: object, value: V) -> None:
        key_id = id(key)
        if type(key).__weakrefoffset__:
            self._weak_keys[key_id] = ref(key, lambda _: self.remove(key_id))
        else:
            if len(self._strong_keys) >= self._purge_size:
                self._purge()
            self._strong_keys[key_id] = key
        self.values[key_id] = value

    def remove(self, key_id: int) -> None:
        if key_id in self.values and self._on_remove is not None:
            self._on_remove(self.values[key_id])
        for table in (self.values, self._weak_keys, self._strong_keys):
            table.pop(key_id, None)

    def _purge(self) -> None:
        unreferenced = {0: object()}
        base_count = sys.getrefcount(unreferenced[0])
        for key_id in [*self._strong_keys]:
            if sys.getrefcount(self._strong_keys[key_id]) == base_count:
                self.remove(key_id)
        self._purge_size = max(_MIN_PURGE_SIZE, 2 * len(self._strong_keys))


class _Record(NamedTuple):
    token: bytes
    signature: Hashable
    is_received: bool


# Classes, top-level functions and type variables.
_objects_by_token = WeakValueDictionary[bytes, Any]()
_records = ObjectTable[_Record]()


def create_token() -> bytes:
    return os.urandom(8)


def get_token(value: object, signature: Hashable = None) -> bytes:
    """Return the token of `value`. A new one is issued when `signature` differs from the last call's."""
    record = _records.values.get(id(value))
    if record is None or record.signature != signature:
        _register(value, record := _Record(create_token(), signature, is_received=False))
    return record.token


def get_received_token(value: object) -> bytes | None:
    """Return the token of `value` if it is a copy of an object that the other side created."""
    record = _records.values.get(id(value))
    return record.token if record is not None and record.is_received else None


def mark_received(value: object, token: bytes) -> None:
    """Record that `value` is one of several copies of the other side's object."""
    _records.set(value, _Record(token, None, is_received=True))


def get_or_create[T](token: bytes, create: Callable[[], T], get_signature: Callable[[T], Hashable]) -> T:
    value: T | None = _objects_by_token.get(token)
    if value is None:
        value = create()
        _register(value, _Record(token, get_signature(value), is_received=True))
    return value


def get_by_token(token: bytes) -> Any:
    try:
        return _objects_by_token[token]
    except KeyError:
        raise LookupError("a class or function that it refers to no longer exists on the page") from None


def _register(value: object, record: _Record) -> None:
    _records.set(value, record)
    _objects_by_token[record.token] = value
