"""A priority queue with removal of arbitrary entries."""

from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

type HeapEntry = list[Any]
"""`[key, tiebreaker, serial_number, item]`. Lists are compared in C, and removal sets `item` to `None`."""

_serial_numbers = count()


class Heap[T]:
    """Orders items by `(key, tiebreaker)`. `entries[0]` is never a removed entry."""

    def __init__(self) -> None:
        self.entries: list[HeapEntry] = []
        self.size = 0

    def push(self, key: float, tiebreaker: int, item: T) -> HeapEntry:
        entry = [key, tiebreaker, next(_serial_numbers), item]
        heappush(self.entries, entry)
        self.size += 1
        return entry

    def peek(self) -> T:
        item: T = self.entries[0][3]
        return item

    def remove(self, entry: HeapEntry) -> None:
        entry[3] = None
        self.size -= 1
        entries = self.entries
        if len(entries) > 2 * self.size + 16:
            entries[:] = [other for other in entries if other[3] is not None]
            heapify(entries)
        while entries and entries[0][3] is None:
            heappop(entries)
