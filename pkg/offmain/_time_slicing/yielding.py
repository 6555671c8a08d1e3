"""`yield_to_browser`, and the time for which the thread has run without yielding."""

import asyncio
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, override

from offmain._platform.ffi import IN_PYODIDE
from offmain._platform.loops import call_on_loop
from offmain._platform.task_scheduling import request_turn
from offmain._priority import Priority
from offmain._validation import validate_priority


class _BrowserTaskFuture(asyncio.Future[None]):
    """Resumes its awaiter synchronously, because the event loop's callbacks have no browser priority."""

    _awaiter: tuple[Callable[[Any], object], Context] | None = None

    @override
    def add_done_callback(self, fn: Callable[[Any], object], /, *, context: Context | None = None) -> None:
        self._awaiter = fn, copy_context() if context is None else context
        super().add_done_callback(fn, context=context)

    def resume_awaiter(self) -> None:
        awaiter, self._awaiter = self._awaiter, None
        if awaiter is not None and not self.done():
            resume, context = awaiter
            self.remove_done_callback(resume)
            self.set_result(None)
            call_on_loop(self.get_loop(), context.run, resume, self)


class _BlockingTimer:
    """Measures the time since the last yield. All loops share it, so consecutive short loops also yield."""

    def __init__(self) -> None:
        self._start_time: float | None = None

    def get_elapsed(self, now: float) -> float:
        """Return the seconds since the first call after the last yield."""
        if self._start_time is None:
            self._start_time = now
            if IN_PYODIDE:
                request_turn("user-blocking", self.reset)
        return now - self._start_time

    def reset(self) -> None:
        self._start_time = None


blocking_timer = _BlockingTimer()


async def yield_to_browser(priority: Priority = "normal") -> None:
    """Let the browser handle input and paint, and then resume at `priority`."""
    validate_priority(priority)
    if IN_PYODIDE:
        future = _BrowserTaskFuture()
        request_turn(priority, future.resume_awaiter)
        await future
    else:
        await asyncio.sleep(0)
    blocking_timer.reset()
