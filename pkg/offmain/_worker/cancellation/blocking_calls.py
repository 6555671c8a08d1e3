"""Splits `time.sleep` and `run_sync` into slices, because the interpreter handles no signals in them."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from functools import wraps
from time import monotonic
from types import FrameType
from typing import Any, NamedTuple

from offmain._platform import pyodide_internals
from offmain._platform.ffi import bridge
from offmain._platform.loops import call_on_loop
from offmain._worker.task_context import TaskContext, get_active_task

from .safe_points import FrameKind, classify_stack, skip_asyncio_run_frames


class _Wait(NamedTuple):
    """A `run_sync` call in progress."""

    task: TaskContext
    waiter: asyncio.Task[Any] | None
    future: asyncio.Future[Any]


class BlockingCalls:
    def __init__(self, period: float, tick: Callable[[FrameType | None], object]) -> None:
        self._period = period
        self._tick = tick
        self._waits: list[_Wait] = []

    def install(self) -> None:
        self._wrap_sleep()
        self._wrap_run_sync()

    def list_root_futures(self, task: TaskContext) -> list[asyncio.Future[Any]]:
        """Return the futures to cancel to end `task`. For a waiter in `run_sync`, that is what it awaits."""
        futures = {wait.waiter: wait.future for wait in self._waits if wait.task is task}
        return [
            root
            for root in (task.asyncio_task, *futures.values())
            if root is not None and root not in futures
        ]

    def _wrap_sleep(self) -> None:
        sleep = time.sleep

        @wraps(sleep)
        def sleep_in_slices(seconds: float, /) -> None:
            start_time = monotonic()  # Rounding an end time could shorten the sleep.
            sleep(min(seconds, self._period))
            while (remaining := seconds - (monotonic() - start_time)) > 0:
                self._tick(sys._getframe().f_back)
                sleep(min(remaining, self._period))
            self._tick(sys._getframe().f_back)

        time.sleep = sleep_in_slices  # type: ignore[assignment]

    def _wrap_run_sync(self) -> None:
        original_run_sync = bridge.run_sync

        def run_sync(awaitable: Awaitable[Any]) -> Any:
            """Pyodide resumes the caller with whichever loop ran last as the running loop."""
            return call_on_loop(asyncio.get_event_loop(), original_run_sync, awaitable)

        @wraps(original_run_sync)
        def run_sync_in_slices(awaitable: Awaitable[Any], /) -> Any:
            task, caller = get_active_task(), skip_asyncio_run_frames(sys._getframe().f_back)
            if task is None or not bridge.can_run_sync() or classify_stack(caller) == FrameKind.OFFMAIN:
                return run_sync(awaitable)
            future = asyncio.ensure_future(awaitable)
            self._waits.append(wait := _Wait(task, asyncio.current_task(), future))
            try:
                while not run_sync(asyncio.wait([future], timeout=self._period))[0]:
                    self._tick(caller)
            except asyncio.CancelledError, KeyboardInterrupt:
                run_sync(asyncio.wait([future]))  # It has been cancelled too, and must clean up first.
                raise
            finally:
                self._waits.remove(wait)
            return future.result()

        pyodide_internals.replace_run_sync(run_sync_in_slices)
