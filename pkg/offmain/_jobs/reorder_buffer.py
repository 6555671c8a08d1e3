"""Restores the order of a map's results, and accounts for the bytes that have not been read."""

from collections import deque
from typing import Any, NamedTuple


class ResultRange(NamedTuple):
    """The results of consecutive items."""

    results: list[Any]
    error: BaseException | None
    """The error of the item after `results`, if that ends the map."""
    byte_count: float


class ReorderBuffer:
    def __init__(self, *, is_ordered: bool) -> None:
        self._is_ordered = is_ordered
        self._ranges_by_start: dict[int, ResultRange] = {}
        self._delivered_count = 0
        self._delivered_sizes = deque[tuple[int, float]]()
        """For each delivered range that may be unread: the index of its end, and its bytes."""
        self._unread_bytes = 0.0

    def add(self, start: int, result_range: ResultRange) -> None:
        """Unless the map is ordered, call `pop_next` before the next `add`."""
        self._unread_bytes += result_range.byte_count
        self._ranges_by_start[start if self._is_ordered else self._delivered_count] = result_range

    def pop_next(self) -> ResultRange | None:
        """Remove and return the range that follows the delivered ones, if it has arrived."""
        if (result_range := self._ranges_by_start.pop(self._delivered_count, None)) is not None:
            self._delivered_count += len(result_range.results)
            self._delivered_sizes.append((self._delivered_count, result_range.byte_count))
        return result_range

    def get_unread_bytes(self, read_count: int) -> float:
        sizes = self._delivered_sizes
        while sizes and sizes[0][0] <= read_count:
            self._unread_bytes -= sizes.popleft()[1]
        return self._unread_bytes

    def get_first_range_end(self) -> int | None:
        """Return the read count at which `get_unread_bytes` next decreases, if there is one."""
        return self._delivered_sizes[0][0] if self._delivered_sizes else None

    def clear(self) -> None:
        self._ranges_by_start.clear()
