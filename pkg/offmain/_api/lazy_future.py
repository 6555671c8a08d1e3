"""The return value of `run`: a coroutine that asyncio can also treat as a future.

`gather` wraps each true coroutine in a Task, and on Pyodide's loop that costs more than the round trip
to a worker. Like a coroutine, this object starts when it is first awaited or scheduled, but needs no Task.
"""

import asyncio
import warnings
from collections.abc import Generator
from typing import Any, override

from offmain._jobs.call import submit_call
from offmain._jobs.sharing import decode_shared_result
from offmain._scheduler import outcomes
from offmain._serialization.handles import Shared

from .future import Future

_blocking_descriptor: Any = vars(asyncio.Future)["_asyncio_future_blocking"]
_log_unretrieved_exception = asyncio.Future[Any].__del__

type PendingCall = tuple[Any, Any, Any]
"""The view, which keeps its pool alive, and the call's positional and keyword arguments."""


class LazyFuture[T](Future[T]):
    __slots__ = ("_pending_call",)

    _waits_for_capacity = True
    _pending_call: PendingCall | None
    _await_iterator: Generator[Any, None, T] | None = None

    @override
    def _start(self, pending_call: PendingCall) -> None:
        view, args, kwargs = pending_call
        self._pending_call = None
        try:
            submit_call(self._engine, self._task, self, view._options, self._function, args, kwargs)
        except ValueError as error:
            self._fail(error)

    @property
    def _asyncio_future_blocking(self) -> bool:
        """`ensure_future` reads this to test for a future, at the point where it would start a coroutine."""
        if self._pending_call is not None:
            self._start(self._pending_call)
            return False
        return _blocking_descriptor.__get__(self)  # type: ignore[no-any-return]

    @_asyncio_future_blocking.setter
    def _asyncio_future_blocking(self, value: bool) -> None:
        _blocking_descriptor.__set__(self, value)

    @override
    def cancel(self, msg: Any = None) -> bool:
        if self._pending_call is None:
            return super().cancel(msg)
        self._pending_call, self._cancel_reason = None, msg
        self._engine.reject_task(self._task, self, outcomes.make_cancelled(msg))
        return True

    def send(self, _value: None, /) -> Any:
        if self._await_iterator is None:
            self._await_iterator = self.__await__()
        return next(self._await_iterator)

    def throw(self, error: Any, /, *details: Any) -> Any:
        self.close()
        raise error if not details or details[0] is None else details[0]

    def close(self) -> None:
        if not self.done():
            self.cancel()

    def __del__(self) -> None:
        if getattr(self, "_pending_call", None) is not None:
            message = f"coroutine 'run({self._task.profile.name})' was never awaited"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if self._log_traceback:
            _log_unretrieved_exception(self)


class SharedResultFuture(LazyFuture[Shared[Any]]):
    _decoder = staticmethod(decode_shared_result)
