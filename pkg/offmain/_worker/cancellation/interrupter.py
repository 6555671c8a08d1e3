"""Detects a running task's cancellation, and raises it at a safe point."""

import _thread
import asyncio
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from types import FrameType
from typing import Any, NoReturn

from offmain._platform import blob_urls
from offmain._platform.ffi import Js, can_suspend
from offmain._platform.interrupt_flags import CANCEL_FLAG, PAUSE_FLAG, InterruptMechanism, is_flag_set
from offmain._platform.suspension import Suspender
from offmain._worker.task_context import LONG_TASK_DURATION, TaskContext, get_active_task

from .blocking_calls import BlockingCalls
from .mutation_detector import MutationDetector
from .package_call_guard import PackageCallGuard
from .safe_points import MONITORING_TOOL_ID, FrameKind, classify_stack
from .state_protection import StateProtection

SHARED_MEMORY_POLL_PERIOD = 0.004
POLL_PERIOD = 0.02
"""Seconds between two ticks with the other mechanisms, with which a poll costs up to a millisecond."""
RETRY_DELAY = 0.002
"""Seconds until the next tick, after one that was not at a safe point."""
MAX_RETRY_COUNT = 100
"""After this many retries the task is in a long unsafe call, such as an import, which they only slow."""
TICK_STACK_DEPTH = 30
"""The number of frames that a tick needs below the recursion limit."""


def _choose_mechanism(allowed: Sequence[InterruptMechanism], cells: Js | None) -> InterruptMechanism:
    checks = {"shared-memory": lambda: cells is not None, "jspi": can_suspend, "blob-url": blob_urls.can_poll}
    return next((mechanism for mechanism in allowed if checks[mechanism]()), "none")


def _can_receive_signal(number: signal.Signals) -> bool:
    """Return True if running bytecode notices a pending signal, so that it needs no forwarding.

    The caller must be suspendable if tasks will be. This replaces the handler for `number`.
    """
    received: list[int] = []
    signal.signal(number, lambda *_: received.append(number))
    _thread.interrupt_main(number)  # Unlike `signal.raise_signal`, this does not call the handler itself.
    for _ in range(2):
        pass  # The interpreter checks for signals at each backward jump.
    return bool(received)


def _is_unwinding() -> bool:
    """Return True if the caller is in an `except`, `finally` or `__exit__` that a cancellation entered."""
    error, visited_ids = sys.exception(), set[int]()
    while error is not None and id(error) not in visited_ids:
        if isinstance(error, asyncio.CancelledError | GeneratorExit | KeyboardInterrupt):
            return True
        visited_ids.add(id(error))
        error = error.__context__
    return False


class Interrupter:
    """A tick is a periodic signal, whose handler is the only code that runs during synchronous Python."""

    def __init__(
        self, host: Js, allowed: Sequence[InterruptMechanism], cells: Js | None, on_tick: Callable[[], None]
    ) -> None:
        self._host = host
        self._cells = cells
        self.mechanism = _choose_mechanism(allowed, cells)
        self._period = SHARED_MEMORY_POLL_PERIOD if self.mechanism == "shared-memory" else POLL_PERIOD
        self._on_tick = on_tick
        self._blocking_calls = BlockingCalls(self._period, self._tick)
        self._package_call_guard = PackageCallGuard(partial(self._on_signal, signal.SIGUSR1))
        self._retry_count = 0
        self.blocked_until = 0.0
        """A request that is read before this time may have waited for a busy `async def` task."""
        self.suspender = Suspender(host)
        self.mutation_detector = MutationDetector()
        self.state_protection = StateProtection(host, self.mutation_detector)

    def install(self) -> None:
        needs_forwarding = not _can_receive_signal(signal.SIGUSR1)
        signal.signal(signal.SIGUSR1, self._on_signal)
        self._host.startTicks(int(signal.SIGUSR1), self._period * 1000, needs_forwarding)
        sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "offmain")
        self._blocking_calls.install()
        self._package_call_guard.install()
        _wrap_unraisable_hook()

    def request_cancellation(self, task: TaskContext, reason: str) -> None:
        if task.cancel_reason is None:
            task.cancel_reason, task.cancel_time = reason, monotonic()
            # This may run in the middle of the task, which an immediate `cancel` would interrupt twice.
            asyncio.get_event_loop().call_soon(self._cancel_at_await, task)

    def checkpoint(self, task: TaskContext, *, repeat: bool = False, protect_state: bool = False) -> None:
        """Raise a pending cancellation. With `repeat`, also raise one that the task caught and ignored.

        Without `protect_state`, the caller asserts that the worker's state is consistent here.
        """
        self._on_tick()
        if task.shield_depth:
            return
        if monotonic() - (task.last_poll_time or task.start_time) >= self._period:
            self.poll(task)
        if task.cancel_reason is None or (task.was_interrupted and (not repeat or _is_unwinding())):
            return
        if not (protect_state and self.state_protection.defers_cancellation(task)):
            self._raise_cancellation(task)

    def repeat_cancellation(self, task: TaskContext) -> None:
        """Raise the cancellation again if it has been raised before, even during the task's cleanup."""
        if task.was_interrupted:
            self._raise_cancellation(task)

    def must_pause(self, task: TaskContext) -> bool:
        last_poll_time = task.last_pause_poll_time or task.start_time
        if not task.is_pause_requested and monotonic() - last_poll_time >= LONG_TASK_DURATION:
            self.poll(task)
            task.is_pause_requested |= self._is_flag_set(task, PAUSE_FLAG)
            task.last_pause_poll_time = task.last_poll_time
        return task.is_pause_requested and not (task.shield_depth or task.was_interrupted)

    def poll(self, task: TaskContext) -> None:
        """Set `task.cancel_reason` if the page has cancelled it."""
        if self.mechanism == "jspi":
            self.suspender.read_messages()
        elif task.cancel_reason is None and self._is_flag_set(task, CANCEL_FLAG):
            self.request_cancellation(task, "the task was told to stop")
        task.last_poll_time = monotonic()

    def _is_flag_set(self, task: TaskContext, flag: int) -> bool:
        return task.flag_tokens is not None and is_flag_set(task.flag_tokens[flag], self._cells)

    def _on_signal(self, _number: int, frame: FrameType | None) -> None:
        if self.suspender.is_suspended:
            return
        try:
            sys._getframe(sys.getrecursionlimit() - TICK_STACK_DEPTH)
        except ValueError:
            pass
        else:
            return  # A RecursionError could be raised in the middle of offmain's work.
        retry_count, self._retry_count = self._retry_count, 0
        if not self._tick(frame):
            self._retry_count = retry_count + 1
            if retry_count < MAX_RETRY_COUNT:
                self._host.scheduleTick(RETRY_DELAY * 1000)

    def _tick(self, frame: FrameType | None) -> bool:
        """Do the periodic work. Return False if `frame` is not a safe point for all of it."""
        if (task := get_active_task()) is None:
            return True
        if task.truncate_if_long() and task.asyncio_task is not None:
            self.blocked_until = monotonic() + LONG_TASK_DURATION
        kind = classify_stack(frame)
        if kind == FrameKind.OFFMAIN:
            return False
        self._on_tick()
        if task.shield_depth or task.interrupt is False or not _may_interrupt(task, is_suspended=False):
            return True
        if kind < (FrameKind.USER_IMPORT if task.interrupt else FrameKind.USER):
            return False
        if task.cancel_reason is None and monotonic() - task.last_poll_time >= self._period / 2:
            self.poll(task)
        if task.cancel_reason is not None and (task.interrupt or not self._defers_cancellation(task, frame)):
            self._raise_cancellation(task)
        return True

    def _defers_cancellation(self, task: TaskContext, frame: FrameType | None) -> bool:
        is_in_package = self._package_call_guard.defers_cancellation(task, frame)
        return is_in_package or self.state_protection.defers_cancellation(task)

    def _raise_cancellation(self, task: TaskContext) -> NoReturn:
        is_root = asyncio.current_task() is task.asyncio_task
        if not task.was_interrupted or task.keyboard_interrupts is not None:
            # A TaskGroup continues if only one of its children is cancelled.
            for root in self._blocking_calls.list_root_futures(task):
                if root is not asyncio.current_task():
                    root.cancel(task.cancel_reason)
        _record_interrupt(task, is_at_await=not is_root)
        # asyncio lets a KeyboardInterrupt in a child task escape to the event loop.
        if task.keyboard_interrupts is not None and is_root:
            raise KeyboardInterrupt
        raise asyncio.CancelledError(task.cancel_reason)

    def _cancel_at_await(self, task: TaskContext) -> None:
        if task.asyncio_task is None or (task.was_interrupted and task.keyboard_interrupts is None):
            return
        # If the coroutine is running, JSPI has suspended it, and not at an await.
        is_running = getattr(task.asyncio_task.get_coro(), "cr_running", False)
        is_deferred = task.shield_depth or is_running or not _may_interrupt(task, is_suspended=True)
        if not (is_deferred or self.state_protection.defers_cancellation(task)):
            task.asyncio_task.cancel(task.cancel_reason)
            _record_interrupt(task, is_at_await=True)
        if not task.was_interrupted or task.keyboard_interrupts is not None:
            asyncio.get_event_loop().call_later(self._period, self._cancel_at_await, task)


def _may_interrupt(task: TaskContext, *, is_suspended: bool) -> bool:
    """A task is interrupted once. A console's run is interrupted again unless it is cleaning up."""
    if not task.was_interrupted:
        return True
    interrupts = task.keyboard_interrupts
    if interrupts is None:
        return False
    return task.is_kill_imminent() or (
        interrupts.is_repeat_due(is_suspended=is_suspended) and (is_suspended or not _is_unwinding())
    )


def _record_interrupt(task: TaskContext, *, is_at_await: bool) -> None:
    task.was_interrupted = True
    if task.keyboard_interrupts is not None:
        task.keyboard_interrupts.record_interrupt(force=task.is_kill_imminent(), is_at_await=is_at_await)
    if task.abort_controller is not None:
        task.abort_controller.abort()


def _wrap_unraisable_hook() -> None:
    """Raise a cancellation again if it was raised in a `__del__` or a weak reference's callback."""
    original_hook = sys.unraisablehook

    def retry_cancellation(unraisable: Any) -> None:
        task = get_active_task()
        is_cancellation = unraisable.exc_type in {asyncio.CancelledError, KeyboardInterrupt}
        if is_cancellation and task is not None and task.was_interrupted:
            task.was_interrupted = False
        else:
            original_hook(unraisable)

    sys.unraisablehook = retry_cancellation
