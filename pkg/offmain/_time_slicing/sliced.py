"""`sliced`: splits a long main-thread loop into short browser tasks."""

from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from offmain._errors import Superseded
from offmain._platform.ffi import IN_PYODIDE
from offmain._platform.task_scheduling import is_input_pending
from offmain._priority import Priority
from offmain._validation import validate_key, validate_number, validate_priority

from .slice_sizer import SliceSizer
from .yielding import blocking_timer, yield_to_browser


class _SliceIterator[T](AsyncIterator[list[T]]):
    """A class, because an async generator that `break` abandons needs the event loop to finalize it."""

    def __init__(self, items: Iterator[T], budget: float, priority: Priority) -> None:
        self.superseded_message: str | None = None
        self._items: Iterator[T] | None = items
        self._budget = budget
        self._priority = priority
        self._sizer = SliceSizer(budget)
        self._slice_start: float | None = None
        self._error: Exception | None = None

    async def __anext__(self) -> list[T]:
        now = monotonic()
        if self._slice_start is not None:
            self._sizer.record_duration(now - self._slice_start)
        if self._items is not None and self._must_yield(now):
            await yield_to_browser(self._priority)
            blocking_timer.get_elapsed(now := monotonic())  # Restarts the timer.
        if self.superseded_message is not None:
            raise Superseded(self.superseded_message)
        self._slice_start = now
        if items := self._read_slice():
            return items
        error, self._error = self._error, None
        raise StopAsyncIteration if error is None else error

    def _must_yield(self, now: float) -> bool:
        exceeds_budget = blocking_timer.get_elapsed(now) + self._sizer.expected_seconds > self._budget
        return exceeds_budget or (self._slice_start is not None and IN_PYODIDE and is_input_pending())

    def _read_slice(self) -> list[T]:
        items: list[T] = []
        if self._items is not None:
            try:
                items.extend(islice(self._items, self._sizer.size))
            except Exception as error:  # It is raised after the preceding items, as in a plain loop.
                self._error = error
            if len(items) < self._sizer.size:
                self._items = None
        return items


_latest_by_key = WeakValueDictionary[Hashable, _SliceIterator[Any]]()


def sliced[T](
    items: Iterable[T], budget: float = 0.012, priority: Priority = "normal", supersedes: Hashable = None
) -> AsyncIterator[list[T]]:
    """Iterate over `items` in lists, and yield to the browser whenever the loop has run for `budget` seconds.

    A newer loop with the same `supersedes` key raises `Superseded` in this one.
    """
    budget = validate_number("budget", budget, positive=True)
    validate_priority(priority)
    older = _latest_by_key.get(validate_key("supersedes", supersedes))
    iterator = _SliceIterator(iter(items), budget, priority)
    if supersedes is not None:
        _latest_by_key[supersedes] = iterator
        if older is not None:
            older.superseded_message = f"A newer loop with supersedes={supersedes!r} superseded this one."
    return iterator
