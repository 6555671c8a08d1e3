"""Delivers bytes from the page to a worker that is blocked without JSPI, and so reads no messages.

The worker opens a mailbox and posts its `address` to the page, which passes that to `MailboxWriter.write`.
"""

from collections.abc import Container
from functools import cache
from typing import Protocol

from . import blob_urls
from .ffi import Js, bridge, can_share_memory, js, js_object
from .values import copy_out

_HEADER_BYTES = 4
"""One 32-bit word: 0 until the page writes, and then the size of the data."""
_INITIAL_CAPACITY = 4096
_UUID_BIT_COUNT = 128
_UUID_LENGTH = 36


class MailboxTooSmallError(Exception):
    """The data did not fit. The mailbox has a new `address`, to which the page must write it again."""


class Mailbox(Protocol):
    address: Js

    def receive(self, timeout: float) -> bytes | None:
        """Block for up to `timeout` seconds. Return the data, or `None` if the page has not written it."""

    def close(self) -> None: ...


class _SharedMemoryMailbox:
    def __init__(self) -> None:
        self._allocate(_INITIAL_CAPACITY)

    def receive(self, timeout: float) -> bytes | None:
        js.Atomics.wait(self._header, 0, 0, timeout * 1000)
        if not (size := js.Atomics.load(self._header, 0)):
            return None
        if size > self._capacity:
            self._allocate(size)
            raise MailboxTooSmallError
        data: bytes = js.Uint8Array.new(self.address, _HEADER_BYTES, size).to_bytes()
        return data

    def close(self) -> None:
        """The garbage collector frees the buffer."""

    def _allocate(self, capacity: int) -> None:
        self._capacity = capacity
        self.address = js.SharedArrayBuffer.new(_HEADER_BYTES + capacity)
        self._header = js.Int32Array.new(self.address, 0, 1)


class _BlobUrlMailbox:
    """The data is a blob, whose URL ends in a UUID. The page revokes one URL for each 1 bit of that."""

    def __init__(self) -> None:
        self._bit_urls = [blob_urls.create_url() for _ in range(_UUID_BIT_COUNT)]
        self._ready_flag = blob_urls.create_flag()
        self.address = bridge.to_js([*self._bit_urls, *self._ready_flag])

    def receive(self, timeout: float) -> bytes | None:
        js.Atomics.wait(_get_sleep_cell(), 0, 0, timeout * 1000)
        if not blob_urls.poll_flag(self._ready_flag):
            return None
        number = sum(blob_urls.is_revoked(url) << index for index, url in enumerate(self._bit_urls))
        digits = f"{number:032x}"
        uuid = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
        data_url = self._bit_urls[0][:-_UUID_LENGTH] + uuid
        try:
            return blob_urls.read_url(data_url)
        finally:
            blob_urls.revoke_urls([data_url])

    def close(self) -> None:
        blob_urls.revoke_urls([*self._bit_urls, *self._ready_flag])


@cache
def _get_sleep_cell() -> Js:
    """Return a cell for `Atomics.wait`. Unlike `time.sleep` without JSPI, that uses no CPU.

    A page that is not isolated has no `SharedArrayBuffer`, but may create shared WebAssembly memory.
    """
    return js.Int32Array.new(js.WebAssembly.Memory.new(js_object(initial=1, maximum=1, shared=True)).buffer)


_can_poll_blob_urls = cache(blob_urls.can_poll)


def open_mailbox(allowed_mechanisms: Container[str]) -> Mailbox | None:
    """Return the best mailbox that the page allows, or `None` if it allows none."""
    if "shared-memory" in allowed_mechanisms and can_share_memory():
        return _SharedMemoryMailbox()
    return _BlobUrlMailbox() if "blob-url" in allowed_mechanisms and _can_poll_blob_urls() else None


class MailboxWriter:
    """The page's end, for one worker. A worker blocks on one mailbox at a time."""

    def __init__(self) -> None:
        self._data_urls: list[str] = []

    def write(self, address: Js, data: bytes) -> bool:
        """Write `data`, which must not be empty. Return False if it does not fit."""
        array = copy_out([memoryview(data)], len(data))
        if js.Array.isArray(address):
            self._write_blob(address.to_py(), array)
            return True
        if fits := len(data) <= int(address.byteLength) - _HEADER_BYTES:
            js.Uint8Array.new(address, _HEADER_BYTES).set(array)
        header = js.Int32Array.new(address, 0, 1)
        js.Atomics.store(header, 0, len(data))
        js.Atomics.notify(header, 0)
        return fits

    def close(self) -> None:
        """Free the last blob, which the worker has not freed if it stopped waiting."""
        blob_urls.revoke_urls(self._data_urls)

    def _write_blob(self, urls: list[str], array: Js) -> None:
        self.close()
        self._data_urls = [blob_urls.create_url(array)]
        number = int(self._data_urls[0][-_UUID_LENGTH:].replace("-", ""), 16)
        blob_urls.revoke_urls(url for index, url in enumerate(urls[:_UUID_BIT_COUNT]) if number >> index & 1)
        blob_urls.revoke_urls(urls[_UUID_BIT_COUNT:])
