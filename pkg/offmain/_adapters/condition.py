"""Blocking waits that keep the page's event loop running."""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic

from .browser import can_suspend, suspend_until

POLL_INTERVAL = 0.01
"""A loop that polls for this many seconds is suspended for up to as long, so that results can arrive."""
MAX_POLL_DURATION = 3.0
"""A loop that cannot be suspended raises after polling for this many seconds."""

_poll_start_times: list[float] = []
"""Holds the time of the first poll since the event loop last ran, if there was one."""


def require_suspension(awaitable_form: str) -> None:
    if not can_suspend():
        raise RuntimeError(
            "Cannot block here: the browser lacks JavaScript Promise Integration (JSPI), or this code was "
            f"called synchronously from JavaScript. Use {awaitable_form}."
        )


class Condition:
    """A condition variable for one thread. `notify_all` must follow each change to a waiter's predicate."""

    def __init__(self) -> None:
        self._waiters = set[asyncio.Future[None]]()

    def notify_all(self) -> None:
        while self._waiters:
            self._wake(self._waiters.pop())

    def wait_for(self, predicate: Callable[[], object], timeout: float | None, awaitable_form: str) -> bool:
        """Block until `predicate()` is true, and return False if `timeout` seconds elapse first.

        If that requires suspending a stack that cannot be, raise a `RuntimeError` naming `awaitable_form`.
        """
        if predicate():
            return True
        if timeout is not None and timeout <= 0:
            if _get_poll_duration() < (POLL_INTERVAL if can_suspend() else MAX_POLL_DURATION):
                return False
            timeout = POLL_INTERVAL
        require_suspension(awaitable_form)
        deadline = inf if timeout is None else monotonic() + timeout
        while not (is_true := predicate()) and monotonic() < deadline:
            suspend_until(self._create_waiter(deadline))
        return bool(is_true)

    async def wait_for_async(self, predicate: Callable[[], object], timeout: float | None = None) -> bool:
        deadline = inf if timeout is None else monotonic() + timeout
        while not (is_true := predicate()) and monotonic() < deadline:
            await self._create_waiter(deadline)
        return bool(is_true)

    def _create_waiter(self, deadline: float) -> asyncio.Future[None]:
        self._waiters.add(waiter := asyncio.Future[None]())
        if deadline < inf:
            timer = waiter.get_loop().call_later(deadline - monotonic(), self._wake, waiter)
            waiter.add_done_callback(lambda _: timer.cancel())
        return waiter

    def _wake(self, waiter: asyncio.Future[None]) -> None:
        self._waiters.discard(waiter)
        if not waiter.done():
            waiter.set_result(None)


def _get_poll_duration() -> float:
    if not _poll_start_times:
        _poll_start_times.append(monotonic())
        asyncio.get_event_loop().call_soon(_poll_start_times.clear)
    return monotonic() - _poll_start_times[0]
