"""All of the scheduler's timers in one queue, so that the runtime needs only one browser timer."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from .heap import Heap, HeapEntry

MAX_TIMER_LAG = 0.25
GRACE_PERIOD = 0.5


@dataclass(slots=True, eq=False)
class Timer:
    callback: Callable[[Any, float], None]
    argument: Any
    entry: HeapEntry | None = None
    watchdog_timeout: float | None = None
    grace_used: bool = False


class TimerQueue:
    def __init__(self) -> None:
        self._heap = Heap[Timer]()
        self._watchdogs: dict[Timer, None] = {}
        self.next_time = inf

    def call_at[T](self, time: float, callback: Callable[[T, float], None], argument: T) -> Timer:
        """Schedule `callback(argument, now)` for `time`."""
        timer = Timer(callback, argument)
        self._set_time(timer, time)
        return timer

    def start_watchdog[T](
        self, now: float, timeout: float, callback: Callable[[T, float], None], argument: T
    ) -> Timer:
        """Schedule `callback(argument, now)` after `timeout` seconds, to terminate an unresponsive worker.

        If it fires more than MAX_TIMER_LAG late, the page was blocked or frozen. It is then postponed once by
        GRACE_PERIOD, so that the worker's queued messages are handled first.
        """
        timer = self.call_at(now + timeout, callback, argument)
        timer.watchdog_timeout = timeout
        self._watchdogs[timer] = None
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is not None:
            self._watchdogs.pop(timer, None)
            self._set_time(timer, None)

    def restart_watchdogs(self, now: float) -> None:
        """Give each watchdog its full timeout again, after a freeze that also stopped the workers."""
        for timer in self._watchdogs:
            timer.grace_used = False
            self._set_time(timer, now + (timer.watchdog_timeout or 0))

    def run_expired(self, now: float, max_count: int) -> None:
        for _ in range(max_count):
            if self.next_time > now:
                return
            timer = self._heap.peek()
            is_late_watchdog = timer.watchdog_timeout is not None and now - self.next_time > MAX_TIMER_LAG
            if is_late_watchdog and not timer.grace_used:
                timer.grace_used = True
                self._set_time(timer, now + GRACE_PERIOD)
            else:
                self.cancel(timer)
                timer.callback(timer.argument, now)

    def _set_time(self, timer: Timer, time: float | None) -> None:
        heap = self._heap
        if timer.entry is not None:
            heap.remove(timer.entry)
        timer.entry = None if time is None else heap.push(time, 0, timer)
        self.next_time = heap.entries[0][0] if heap.size else inf
