"""The object that `coalesce` returns."""

from collections.abc import Callable
from typing import Any

from offmain._jobs.coalescing import decode_coalesced_result, submit_item
from offmain._jobs.options import Options
from offmain._protocol import messages
from offmain._runtime.engine import Engine
from offmain._scheduler import CoalescingKey

from .future import Future, create_future


class _ItemFuture[T](Future[T]):
    _decoder = staticmethod(decode_coalesced_result)


class Coalescer[Item, T]:
    """Collects items for `fn(items)`, which is called when the window closes or it has `max_items`."""

    __module__ = "offmain"

    def __init__(
        self, view: object, engine: Engine, options: Options, function: Callable[..., Any], key: CoalescingKey
    ) -> None:
        self._view = view  # Keeps the pool alive.
        self._engine = engine
        self._options = options
        self._function = function
        self._key = key

    def add(self, item: Item) -> Future[T]:
        """Return a future for the one call that includes `item`, with the value that it has now."""
        future = create_future(_ItemFuture, self._engine, self._options, self._function, messages.CALL)
        submit_item(self._engine, future._task, future, self._options, self._key, self._function, item)
        return future
