"""Reuses the buffer of a received pickle or message for the next one that this thread sends.

The first write to a new buffer takes a page fault for each 4 KiB, which can cost ten times the copy itself.
"""

from collections.abc import Callable
from functools import cache

from .ffi import Js, js

CAPACITY_STEP = 64 * 1024
"""A capacity is a multiple of this, so that a result fits in the buffer of an argument of similar size."""
MAX_CAPACITY_RATIO = 1.25
MAX_RETAINED_BYTES = 2**20
"""A larger spare buffer is held by a `WeakRef`, so that the browser's garbage collector may free it."""

_get_spare_buffer: Callable[[], Js | None] | None = None


@cache
def _get_constructor(name: str) -> Js:
    """A lookup is slower than a construction. It is lazy, because a snapshot cannot hold its result."""
    return getattr(js, name).new


def recycle_array(array: Js) -> None:
    """Nothing may read or send `array` after this."""
    global _get_spare_buffer  # noqa: PLW0603
    buffer = array.buffer
    is_small = buffer.byteLength <= MAX_RETAINED_BYTES
    _get_spare_buffer = (lambda: buffer) if is_small else _get_constructor("WeakRef")(buffer).deref


def allocate_array(size: int) -> Js:
    """Return a `Uint8Array` of `size` bytes with any content. Its buffer may be larger."""
    global _get_spare_buffer  # noqa: PLW0603
    capacity = size + -size % CAPACITY_STEP
    buffer = None if _get_spare_buffer is None else _get_spare_buffer()
    if buffer is not None and size <= buffer.byteLength <= capacity * MAX_CAPACITY_RATIO:
        _get_spare_buffer = None
    else:
        buffer = _get_constructor("ArrayBuffer")(capacity)
    return _get_constructor("Uint8Array")(buffer, 0, size)
