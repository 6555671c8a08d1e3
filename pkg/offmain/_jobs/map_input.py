"""Reads a map's input, synchronous or asynchronous, no further than the map requests."""

import asyncio
import sys
from array import array
from collections import UserDict, UserList, deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, MappingView, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from time import monotonic
from typing import Any

from offmain._runtime.callback_queue import TIME_SLICE, BatchedCallbackFuture, callback_queue
from offmain._serialization.builtin_types import NUMBER_OR_NONE_TYPES, TEXT_TYPES

type Capture = Callable[[Any], tuple[Any, int]]
"""Returns a replacement for an item that keeps its current value, and its size in bytes."""

_MUTABLE_COLLECTIONS = (list, set, dict, deque, MappingView, UserList, UserDict)


def capture_items(source: Iterable[Any], items: list[Any], capture: Capture, max_size: float) -> bool:
    """Append captured items to `items`. Return False if `max_size` or the time slice ended that early."""
    size, end_time = 0, monotonic() + TIME_SLICE
    for item in source:
        if (item_type := type(item)) in NUMBER_OR_NONE_TYPES:
            items.append(item)
        elif item_type in TEXT_TYPES:
            items.append(item)
            if (size := size + len(item)) > max_size:
                return False
        else:
            captured, item_size = capture(item)
            items.append(captured)
            if (size := size + item_size) > max_size or (not len(items) % 64 and monotonic() > end_time):
                return False
    return True


class MapInput:
    """With several iterables, each item is a tuple."""

    may_repeat_objects = False
    """Whether `take` returns the caller's own objects, of which several items may share one."""

    def __init__(self, iterables: Sequence[Any]) -> None:
        self.total_count: int | None = None
        with suppress(TypeError):  # An iterable has no length.
            self.total_count = min(map(len, iterables))
        self.first_item: list[Any] | None = None
        """The first element of each iterable, if the input is a non-empty sequence in memory."""
        self.is_exhausted = False
        self.error: Exception | None = None
        """The exception that the input raised. The map raises it after the results of the earlier items."""

    def take(self, max_count: int) -> list[Any]:
        raise NotImplementedError

    def close(self) -> None:
        self.is_exhausted, self.first_item = True, None


class SequenceInput(MapInput):
    def __init__(self, sequences: Sequence[Sequence[Any]]) -> None:
        super().__init__(sequences)
        self.first_item = [iterable[0] for iterable in sequences] if self.total_count else None
        self.may_repeat_objects = any(type(sequence) is not range for sequence in sequences)
        self._sequences = sequences
        self._index = 0

    def take(self, max_count: int) -> list[Any]:
        parts = [iterable[self._index : self._index + max_count] for iterable in self._sequences]
        items = parts[0] if len(parts) == 1 else zip(*parts, strict=False)
        item_list = items if type(items) is list else [*items]
        self._index += len(item_list)
        self.is_exhausted = len(item_list) < max_count
        return item_list

    def close(self) -> None:
        super().close()
        self._sequences = ()


class IteratorInput(MapInput):
    def __init__(self, iterables: Sequence[Iterable[Any]], capture: Capture, max_size: float) -> None:
        super().__init__(iterables)
        self._capture, self._max_size = capture, max_size
        self._items = iter(iterables[0]) if len(iterables) == 1 else zip(*iterables, strict=False)

    def take(self, max_count: int) -> list[Any]:
        items: list[Any] = []
        try:
            is_complete = capture_items(islice(self._items, max_count), items, self._capture, self._max_size)
        except Exception as error:
            self.error, is_complete = error, True
        self.is_exhausted = is_complete and len(items) < max_count
        return items

    def close(self) -> None:
        super().close()
        self._items = iter(())


class AsyncIteratorInput(MapInput):
    def __init__(
        self, iterables: Sequence[Any], on_items: Callable[[None], None], capture: Capture, max_size: float
    ) -> None:
        super().__init__(iterables)
        self._capture, self._max_size = capture, max_size
        self._buffered_bytes = 0
        self._on_items = on_items
        self._buffer = deque[Any]()
        self._requested_count = 0
        self._has_ended = False
        self._demand_waiter: BatchedCallbackFuture[None] | None = None
        sources = [
            aiter(iterable) if isinstance(iterable, AsyncIterable) else _iterate_async(iter(iterable))
            for iterable in iterables
        ]
        self._reader = asyncio.ensure_future(self._read_all(sources))

    def take(self, max_count: int) -> list[Any]:
        items = [self._buffer.popleft() for _ in range(min(max_count, len(self._buffer)))]
        self.is_exhausted = self._has_ended and not self._buffer
        self._requested_count = max_count - len(items)
        if not self._buffer:
            self._buffered_bytes = 0
        if self._requested_count and self._demand_waiter is not None:
            self._demand_waiter._succeed(None)
            callback_queue.schedule()
        return items

    def close(self) -> None:
        super().close()
        self._reader.cancel()

    async def _read_all(self, sources: list[AsyncIterator[Any]]) -> None:
        try:
            while True:
                end_time = monotonic() + TIME_SLICE
                while len(self._buffer) < self._requested_count and monotonic() < end_time:
                    item = [await anext(source) for source in sources]
                    captured, size = self._capture(item[0] if len(item) == 1 else tuple(item))
                    self._buffer.append(captured)
                    self._buffered_bytes += size
                    if self._buffered_bytes > self._max_size:
                        self._requested_count = 0
                    if len(self._buffer) == 1:
                        callback_queue.defer(self._on_items)
                if len(self._buffer) < self._requested_count:
                    await asyncio.sleep(0)
                else:
                    self._demand_waiter = BatchedCallbackFuture()
                    await self._demand_waiter
        except StopAsyncIteration:
            pass
        except Exception as error:
            self.error = error
        finally:
            self._has_ended = True
            callback_queue.defer(self._on_items)


async def _iterate_async(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


def _copy_collection(iterable: Any) -> Any:
    """Return a shallow copy if `iterable` is a mutable collection in memory, and otherwise `iterable`."""
    if issubclass(type(iterable), _MUTABLE_COLLECTIONS):
        return [*iterable]
    numpy = sys.modules.get("numpy")
    is_array = type(iterable) in {bytearray, array} or (numpy is not None and type(iterable) is numpy.ndarray)
    return copy(iterable) if is_array else iterable


def open_input(
    iterables: Sequence[Any], on_items: Callable[[None], None], capture: Capture, max_size: float
) -> MapInput:
    """One `take` from an iterator ends with the item that exceeds `max_size` bytes."""
    iterables = [*map(_copy_collection, iterables)]
    if all(type(iterable) in {list, tuple, range} for iterable in iterables):
        return SequenceInput(iterables)
    if any(
        isinstance(iterable, AsyncIterable) and not isinstance(iterable, Iterable) for iterable in iterables
    ):
        return AsyncIteratorInput(iterables, on_items, capture, max_size)
    return IteratorInput(iterables, capture, max_size)
