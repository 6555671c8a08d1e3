"""Prevents the garbage collector from repeatedly traversing a large value while it is decoded.

Each allocation advances the incremental collector, and each of its cycles begins by marking every reachable
object in one step. For a million rows, that step blocks the page for a third of the whole decoding time.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from offmain._platform.ffi import IN_PYODIDE
from offmain._platform.pyodide_internals import get_heap_size

MAX_HEAP_GROWTH = 1.25
MIN_GARBAGE_COUNT = 2048
"""A collection that finds fewer unreachable objects did not find a large value."""


@contextmanager
def defer_collection() -> Iterator[None]:
    """Move the objects that the block creates to the old generation, without advancing its collection."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
        gc.collect(0)
    finally:
        gc.enable()


class _FullCollector:
    """Frees the values that `defer_collection` has decoded and that have reference cycles.

    It collects when the heap has grown. The heap never shrinks, so that alone would let it grow at every
    collection: once there is such garbage, it also collects at intervals, which double while it finds none.
    """

    def __init__(self) -> None:
        self._heap_size = self._value_count = 0
        self._interval = inf

    def collect_if_due(self) -> None:
        """Call this before decoding each value."""
        heap_size = get_heap_size() if IN_PYODIDE else 0
        self._heap_size = self._heap_size or heap_size
        self._value_count += 1
        if gc.isenabled() and (
            heap_size > self._heap_size * MAX_HEAP_GROWTH or self._value_count >= self._interval
        ):
            self._interval = 1 if gc.collect() >= MIN_GARBAGE_COUNT else 2 * self._interval
            self._heap_size, self._value_count = heap_size, 0


full_collector = _FullCollector()
