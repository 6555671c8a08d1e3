"""Cancels a console's run with `KeyboardInterrupt`, and repeats that if the program catches it."""

import asyncio
import sys
from collections.abc import Coroutine, Generator
from time import monotonic
from types import CodeType, coroutine
from typing import Any

from offmain._serialization.introspection import is_library_namespace

from .safe_points import MONITORING_TOOL_ID, FrameKind, classify_stack, interruptible

REPEAT_DELAY = 0.1
"""Seconds that a program may continue after it has left the handler of an interrupt."""
AWAIT_REPEAT_DELAY = 1.0
"""The same for a suspended program, of which it is not known whether it is still in the handler."""
MAX_CATCHABLE_COUNT = 2
"""After this many interrupts, each further line of the program raises one, so no handler can run."""


class KeyboardInterrupts:
    def __init__(self) -> None:
        self._count = 0
        self._last_time = 0.0
        self._is_forced = False
        self._is_cancel_pending = False

    def is_repeat_due(self, *, is_suspended: bool) -> bool:
        return monotonic() - self._last_time >= (AWAIT_REPEAT_DELAY if is_suspended else REPEAT_DELAY)

    def record_interrupt(self, *, force: bool, is_at_await: bool) -> None:
        """Count an interrupt. With `is_at_await`, the caller cancels the run's `asyncio.Task`."""
        self._count += 1
        self._last_time = monotonic()
        self._is_cancel_pending = is_at_await
        if (force or self._count > MAX_CATCHABLE_COUNT) and not self._is_forced:
            self._is_forced = True
            sys.monitoring.register_callback(MONITORING_TOOL_ID, sys.monitoring.events.LINE, _on_line)
            sys.monitoring.set_events(MONITORING_TOOL_ID, sys.monitoring.events.LINE)

    def close(self) -> None:
        if self._is_forced:
            sys.monitoring.set_events(MONITORING_TOOL_ID, sys.monitoring.events.NO_EVENTS)

    @interruptible
    @coroutine
    def convert_cancellation(self, program: Coroutine[Any, Any, Any]) -> Generator[Any, None, Any]:
        """Await `program`, and raise `KeyboardInterrupt` in it when the run is cancelled at an `await`."""
        error: BaseException | None = None
        while True:
            try:
                awaited = program.send(None) if error is None else program.throw(error)
            except StopIteration as end:
                return end.value
            try:
                error = yield awaited
            except BaseException as thrown:
                error = thrown
            if isinstance(error, asyncio.CancelledError) and self._is_cancel_pending:
                error, self._is_cancel_pending = KeyboardInterrupt(), False
                if (root := asyncio.current_task()) is not None:
                    root.uncancel()


def _on_line(_code: CodeType, _line_number: int) -> None:
    frame = sys._getframe(1)
    if not is_library_namespace(frame.f_globals) and classify_stack(frame) >= FrameKind.USER_IMPORT:
        raise KeyboardInterrupt
