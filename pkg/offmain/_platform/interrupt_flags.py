"""Flags that the page sets and a worker can read while it runs synchronous Python and reads no messages.

Each request carries a token for each flag. A token that was set stays set, and the next request gets a
new one, so that setting a flag never affects a later task.
"""

from itertools import product
from typing import Any, Literal

from . import blob_urls
from .ffi import Js, can_share_memory, js

type InterruptMechanism = Literal["shared-memory", "jspi", "blob-url", "none"]
type FlagToken = Any
"""A cell's index and its unset value, or a list of two blob URLs."""

MECHANISMS: tuple[InterruptMechanism, ...] = ("shared-memory", "jspi", "blob-url")
"""In order of preference. Polling a revoked URL works almost anywhere, but logs an error in the console."""
CANCEL_FLAG, PAUSE_FLAG = range(2)


class InterruptFlags:
    """The page's end. There are two flags for each slot, and a slot for each concurrent task of a worker."""

    def __init__(self, slot_count: int) -> None:
        self.mechanism: InterruptMechanism = "none"
        self.uses_tokens = False
        self.cells: Js | None = None
        if can_share_memory():
            self.cells = js.Int32Array.new(js.SharedArrayBuffer.new(4 * 2 * slot_count))
        self._tokens: dict[int, list[FlagToken]] = {}

    def set_mechanism(self, mechanism: InterruptMechanism) -> None:
        self.mechanism, self.uses_tokens = mechanism, mechanism in {"shared-memory", "blob-url"}

    def get_tokens(self, slot: int) -> list[FlagToken]:
        """Return an unset token for each flag of `slot`. Call this only if `uses_tokens`."""
        tokens = self._tokens.setdefault(slot, [None, None])
        while None in tokens:
            flag = tokens.index(None)
            tokens[flag] = self._create_token(2 * slot + flag)
        return tokens

    def set_flag(self, slot: int, flag: int) -> None:
        tokens = self._tokens.get(slot, [None, None])
        token, tokens[flag] = tokens[flag], None
        if isinstance(token, list):
            blob_urls.revoke_urls(token)
        elif token is not None:
            js.Atomics.add(self.cells, token[0], 1)

    def close(self) -> None:
        for slot, flag in product(self._tokens, range(2)):
            self.set_flag(slot, flag)

    def _create_token(self, cell_index: int) -> FlagToken:
        if self.mechanism == "blob-url":
            return blob_urls.create_flag()
        return cell_index, js.Atomics.load(self.cells, cell_index)


def is_flag_set(token: FlagToken, cells: Js | None) -> bool:
    """Read a flag in the worker."""
    if isinstance(token, list):
        return blob_urls.poll_flag(token)
    return bool(js.Atomics.load(cells, token[0]) != token[1])
