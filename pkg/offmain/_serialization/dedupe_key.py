"""The key by which `dedupe=True` recognizes equal calls."""

import hashlib
import os
from collections.abc import Container
from types import CodeType
from typing import Any, override

from offmain._platform import values
from offmain._platform.ffi import Js

from .call_pickler import CallPickler
from .definitions.builder import DefinitionPickler
from .definitions.cache import get_page_settings
from .handles import Transferable
from .pickler import Pickler, write_with_retry
from .reducers.functions import GlobalName


class _KeyPickler(Pickler):
    """Its pickles are for comparison, and cannot be loaded."""

    @override
    def _reduce_code(self, code: CodeType) -> Any:
        return int, (id(code),)

    @override
    def _reduce_js(self, value: Js) -> Any:
        if values.get_module_name(value) or values.get_global_name(value) or values.is_blob(value):
            return int, (value.js_id,)
        return bytes, (os.urandom(16),)  # It may have changed in place, so it equals nothing.

    @override
    def _reduce_transferable(self, transferable: Transferable) -> Any:
        return self._reduce_js(transferable.value)


class _ArgumentKeyPickler(_KeyPickler, CallPickler):
    """Without a memo, equal values have equal pickles whichever of their parts are identical."""

    def write_call(self, call: object, *, has_memo: bool) -> None:
        self.reset().inlines_functions = False
        self.fast = not has_memo
        self.write_value(call)


class _DefinitionKeyPickler(_KeyPickler, DefinitionPickler):
    pass


def compute_dedupe_key(call: object, excluded_globals: Container[GlobalName]) -> bytes:
    arguments, definition = _ArgumentKeyPickler(), _DefinitionKeyPickler(excluded_globals)
    try:
        arguments.write_call(call, has_memo=False)
    except KeyError, RecursionError, ValueError:
        # The call has a reference cycle, or enough frozensets to break CPython's check for one.
        arguments = _ArgumentKeyPickler()
        arguments.write_call(call, has_memo=True)
    write_with_retry(
        definition, lambda _: definition.write_roots(arguments.roots.values(), get_page_settings())
    )
    digest = hashlib.blake2b()
    for packet in (arguments.take_packet(), definition.take_packet()):
        digest.update(packet.data)
        for piece in packet.buffer_views:
            digest.update(piece)
    return digest.digest()
