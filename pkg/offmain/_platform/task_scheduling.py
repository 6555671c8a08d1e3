"""Schedules browser tasks and microtasks, and detects pending input events."""

from collections import deque
from collections.abc import Callable
from functools import cache

from .events import Callback
from .ffi import Js, has_document, js, js_object
from .lifecycle import is_hidden


class _TaskSource:
    """Each task that `post` schedules runs the oldest waiting callback."""

    def __init__(self, post: Callable[[Js], object], *, runs_user_code: bool = True) -> None:
        self._post = post
        self._waiting = deque[Callable[[], object]]()
        self._callback = Callback(lambda *_: self._waiting.popleft()(), runs_user_code=runs_user_code)

    def request(self, callback: Callable[[], object]) -> None:
        self._waiting.append(callback)
        self._post(self._callback.js)


@cache
def _get_message_source() -> _TaskSource:
    channel = js.MessageChannel.new()

    def post(callback: Js) -> None:
        channel.port1.onmessage = callback
        channel.port2.postMessage(0)

    return _TaskSource(post)


@cache
def _get_scheduler_source(priority: str) -> _TaskSource | None:
    """Use `postTask`. A promise of `scheduler.yield` would reach Python through its unprioritized loop."""
    # In a worker, the scheduler's tasks can starve incoming messages.
    if not (has_document() and hasattr(getattr(js, "scheduler", None), "postTask")):
        return None
    options = js_object(priority="user-visible" if priority == "normal" else priority)
    return _TaskSource(lambda callback: js.scheduler.postTask(callback, options))


def request_turn(priority: str, callback: Callable[[], object]) -> None:
    """Run `callback` in a new browser task. A hidden page throttles every source except messages."""
    source = None if is_hidden() else _get_scheduler_source(priority)
    (source or _get_message_source()).request(callback)


@cache
def _get_microtask_source() -> _TaskSource:
    return _TaskSource(js.queueMicrotask, runs_user_code=False)


def at_end_of_turn(callback: Callable[[], object]) -> None:
    """Run `callback` once the running code returns or awaits. This is cheaper than `call_soon`."""
    _get_microtask_source().request(callback)


@cache
def _get_input_probe() -> Callable[[], bool]:
    return getattr(getattr(js.navigator, "scheduling", None), "isInputPending", bool)


def is_input_pending() -> bool:
    """Return True if an input event is waiting. Return False if the engine does not report that."""
    return _get_input_probe()()
