"""Digests of data, for detecting that it has changed."""

import hashlib
import pickle
import zlib
from collections.abc import Callable, Container
from contextlib import suppress
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, override

from offmain._platform import stack_guard, values

from .introspection import CachedFunction
from .random_streams import is_generator_type
from .reducers.classes import AbcState, get_abc_registry

_PROTOCOL = 5
_MAX_HASHED_SIZE = 2**17
"""Larger buffers contribute their CRC-32, which is several times as fast as BLAKE2."""
_IDENTITY_TYPES = (FunctionType, CachedFunction, type, ModuleType, Enum)


class Fingerprint(NamedTuple):
    digest: bytes | None
    """`None` if the value is nested too deeply to be pickled."""
    size: int
    has_generators: bool
    references: list[Any]
    """The objects whose ids are in the digest. Holding them keeps those ids valid."""


def compute_fingerprint(value: object, ignored_ids: Container[int] = ()) -> Fingerprint:
    """Hash a pickle of `value` in which code, and whatever cannot be pickled, is represented by its id."""
    hasher, sizes = hashlib.blake2b(digest_size=16), []

    def hash_data(data: Any) -> None:
        view = data.raw() if type(data) is pickle.PickleBuffer else data
        sizes.append(len(view))
        hasher.update(view if len(view) <= _MAX_HASHED_SIZE else zlib.crc32(view).to_bytes(4))

    pickler, digest = _IdentityPickler(hash_data, ignored_ids), None
    with suppress(Exception):
        stack_guard.call_with_stack_limit(pickle.Pickler.dump, pickler, value)
        digest = hasher.digest()
    return Fingerprint(digest, sum(sizes), pickler.has_generators, pickler.references)


class _IdentityPickler(pickle.Pickler):
    def __init__(self, write: Callable[[Any], None], ignored_ids: Container[int]) -> None:
        super().__init__(SimpleNamespace(write=write), _PROTOCOL)
        self._ignored_ids = ignored_ids
        self.has_generators = False
        self.references: list[Any] = []

    @override
    def reducer_override(self, value: Any) -> Any:
        value_type = type(value)
        if value is int or value is tuple:
            return NotImplemented
        if value_type is AbcState:
            return tuple, (get_abc_registry(value),)
        is_opaque = value_type is object or values.is_js_type(value_type) or id(value) in self._ignored_ids
        if not (is_opaque or issubclass(value_type, _IDENTITY_TYPES) or is_offmain_type(value_type)):
            self.has_generators |= is_generator_type(value_type)
            with suppress(Exception):
                if isinstance(reduced := value.__reduce_ex__(_PROTOCOL), tuple):
                    return reduced
        self.references.append(value)
        return int, (id(value),)


def is_offmain_type(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] == "offmain"
