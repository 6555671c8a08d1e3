"""A `concurrent.futures.Future` whose waits suspend the stack instead of blocking the thread."""

import asyncio
from _thread import RLock
from collections.abc import Generator
from concurrent import futures
from concurrent.futures._base import PENDING
from typing import Any, Protocol, override

from .condition import Condition


class FutureOwner(Protocol):
    """The parts of a `Runner` that its futures use."""

    changed: Condition

    def is_running(self, future: Future[Any]) -> bool: ...
    def cancel_call(self, future: Future[Any]) -> None: ...


class _Event(Condition):
    """The part of `threading.Event` that `futures.wait` and `futures.as_completed` use."""

    _is_set = False

    def set(self) -> None:
        self._is_set = True
        self.notify_all()

    def clear(self) -> None:
        self._is_set = False

    def wait(self, timeout: float | None = None) -> bool:
        awaitable_form = "asyncio.wait or asyncio.as_completed with `map(asyncio.wrap_future, futures)`"
        return self.wait_for(lambda: self._is_set, timeout, awaitable_form)


class _WaiterList(list[Any]):
    """`futures.wait` and `futures.as_completed` append a waiter to each future, then block on its event.

    Replacing that event makes the standard functions suspend, however they were imported.
    """

    __slots__ = ()

    @override
    def append(self, waiter: Any, /) -> None:
        if type(waiter.event) is not _Event:
            waiter.event = _Event()
        super().append(waiter)


class _NullCondition(RLock):  # type: ignore[misc]
    """Replaces each future's `threading.Condition`, which is slow and has no threads to guard."""

    def notify_all(self) -> None: ...

    def wait(self, timeout: float) -> None: ...


class Future[T](futures.Future[T]):
    """The result of one call. `await future` is the awaitable form of `future.result()`."""

    _condition: Any = _NullCondition()
    _state = PENDING
    _result = _exception = None

    def __init__(self, runner: FutureOwner) -> None:
        self._waiters = _WaiterList()
        self._done_callbacks: list[Any] = []
        self._runner: FutureOwner | None = runner
        """`None` once this future is done, so that a result does not keep workers alive."""

    def wait(self, timeout: float | None, awaitable_form: str = "`await future`") -> bool:
        """Block until this future is done, and return False if `timeout` seconds elapse first."""
        return self._runner is None or self._runner.changed.wait_for(super().done, timeout, awaitable_form)

    @override
    def done(self) -> bool:
        return self.wait(0)

    @override
    def result(self, timeout: float | None = None) -> T:
        if self._runner is not None:
            self.wait(timeout)
        return super().result(0)

    @override
    def exception(self, timeout: float | None = None) -> BaseException | None:
        self.wait(timeout)
        return super().exception(0)

    @override
    def running(self) -> bool:
        return self._runner is not None and self._runner.is_running(self)

    @override
    def cancel(self) -> bool:
        if (runner := self._runner) is None or self.running():
            return self.cancelled()
        runner.cancel_call(self)
        super().cancel()
        self.set_running_or_notify_cancel()
        return True

    def _invoke_callbacks(self) -> None:
        if self._runner is not None:
            self._runner.changed.notify_all()
            self._runner = None
        if self._done_callbacks:
            super()._invoke_callbacks()  # type: ignore[misc]

    def __await__(self) -> Generator[Any, None, T]:
        if self._runner is None:
            return self.result()
        return (yield from asyncio.wrap_future(self).__await__())
