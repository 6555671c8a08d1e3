"""Suspends synchronous Python with JSPI, so that a worker can receive messages."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any, override

from .events import Callback, Timer
from .ffi import Js, bridge
from .loops import call_on_loop

CALLBACK_ROOT = asyncio.Handle._run.__code__
"""The code from which the event loop calls each of its callbacks."""


class _Resumption(asyncio.Future[None]):
    """A future that resumes `run_sync` directly, because the event loop's callbacks are deferred."""

    _on_done: Callable[[Any], object] | None = None

    @override
    def add_done_callback(self, fn: Callable[[Any], object], /, *, context: object = None) -> None:
        """Pyodide calls this a microtask after the suspension, so `resume` may precede it."""
        self._on_done = fn
        if self.done():
            fn(self)

    def resume(self) -> None:
        self.set_result(None)
        if self._on_done is not None:
            self._on_done(self)


class Suspender:
    def __init__(self, host: Js) -> None:
        self._host = host
        self._resumption: _Resumption | None = None
        self.is_suspended = False
        self._deferred_handles = deque[asyncio.Handle]()
        self._release: asyncio.Handle | None = None
        self._on_drained = Callback(self._resume, runs_user_code=False)
        self._timer = Timer(self._on_timer)
        self._is_waiting = self._is_timer_set = False

    def can_suspend(self) -> bool:
        return not self.is_suspended and bridge.can_run_sync()

    def read_messages(self) -> None:
        """Return once the messages that were waiting have been handled, if the stack can be suspended."""
        if self.can_suspend():
            self._host.afterMessages(self._on_drained.js)
            self._suspend()

    def wait(self, timeout: float) -> None:
        """Handle messages until `wake` is called, or for about `timeout` seconds. It may return earlier."""
        if not self._is_timer_set:  # Consecutive short waits share a timer.
            self._is_timer_set = True
            self._timer.set(timeout)
        self._is_waiting = True
        self._suspend()

    def wake(self) -> None:
        """End the current `wait`, if there is one."""
        if self._is_waiting:
            self._is_waiting = False
            self._resume()

    def _on_timer(self) -> None:
        self._is_timer_set = False
        self.wake()

    def _suspend(self) -> None:
        """Suspend the stack until `_resume` is called.

        Code between two awaits must appear atomic to other tasks, so the event loop's callbacks are deferred.
        """
        run_handle = asyncio.Handle._run

        def defer_handle(handle: asyncio.Handle) -> None:
            if handle is self._release:
                self._release = None
            else:
                self._deferred_handles.append(handle)

        self._resumption, self.is_suspended = _Resumption(), True
        asyncio.Handle._run = defer_handle  # type: ignore[method-assign, assignment]
        try:
            call_on_loop(asyncio.get_event_loop(), bridge.run_sync, self._resumption)
        finally:
            asyncio.Handle._run = run_handle  # type: ignore[method-assign]
            self._resumption, self.is_suspended = None, False
            self._schedule_release()

    def _schedule_release(self) -> None:
        if self._deferred_handles and self._release is None:
            self._release = asyncio.get_event_loop().call_soon(self._run_deferred, context=Context())

    def _run_deferred(self) -> None:
        self._release = None
        while self._deferred_handles:
            handle = self._deferred_handles.popleft()
            self._schedule_release()  # The remaining handles must not wait if this one suspends.
            if not handle.cancelled():
                call_on_loop(handle._loop, handle._run)  # type: ignore[attr-defined]

    def _resume(self) -> None:
        if self._resumption is not None:
            self._resumption.resume()
