"""Runs done-callbacks in batches. One callback on Pyodide's event loop costs as much as a round trip."""

import asyncio
from asyncio import _set_running_loop, get_event_loop
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from time import monotonic
from typing import Any, Self, override

from offmain._platform.loops import LoopContext, call_on_loop

TIME_SLICE = 0.008
"""Seconds for which offmain works on the page before it yields to the browser."""
FAST_CALLBACK_DURATION = 0.0002
MAX_UNTIMED_CALLS = 8
"""After a fast callback, this many more calls of the same function run without reading the clock."""

type QueuedCallback = tuple[Callable[[Any], object], Any, Context | LoopContext]
"""A function, its argument and its context."""

_set_result = asyncio.Future[Any].set_result


class CallbackQueue:
    def __init__(self) -> None:
        self.queue = deque[QueuedCallback]()
        """Code that appends to this directly must then call `run` or `schedule`."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """The event loop of the first awaiter. A callback for any other loop has a `LoopContext`."""
        self._is_scheduled = False

    def bind_to_running_loop(self, context: Context) -> LoopContext:
        if self.loop is None:
            self.loop = get_event_loop()
        return LoopContext(get_event_loop(), context)

    def defer(self, callback: Callable[[Any], object], argument: object = None) -> None:
        """Call `callback(argument)` after the running code has returned to the event loop."""
        self.queue.append((callback, argument, copy_context()))
        self.schedule()

    def schedule(self) -> None:
        """Make the event loop call `run`, if any callback is queued."""
        if self.queue and not self._is_scheduled:
            self._is_scheduled = True
            get_event_loop().call_soon(self._run_scheduled, context=Context())

    def run(self, now: float) -> None:
        """Run callbacks for one time slice. No user code may be on the stack."""
        loop = get_event_loop()
        if loop is not self.loop and self.loop is not None:
            call_on_loop(self.loop, self.run, now)
            return
        queue, end_time = self.queue, now + TIME_SLICE
        previous_callback, untimed_count = None, 0
        if len(queue) > 1:
            self.schedule()  # If one callback suspends, the others must not wait for it.
        while queue:
            callback, argument, context = queue.popleft()
            try:
                context.run(callback, argument)
            except (Exception, asyncio.CancelledError) as error:
                report_error(f"Exception in callback {callback!r}", error)
            _set_running_loop(loop)  # Another loop may have run while the callback was suspended.
            # `gather` has one fast callback for all its futures, and reading the clock would add a third.
            if callback is previous_callback and untimed_count:
                untimed_count -= 1
            elif queue:
                previous_time, now = now, monotonic()
                if now > end_time:
                    break
                previous_callback = callback
                untimed_count = MAX_UNTIMED_CALLS if now - previous_time < FAST_CALLBACK_DURATION else 0
        if queue:
            self.schedule()

    def _run_scheduled(self) -> None:
        self._is_scheduled = False
        self.run(monotonic())


callback_queue = CallbackQueue()


def report_error(message: str, error: BaseException) -> None:
    get_event_loop().call_exception_handler({"message": message, "exception": error})


def invoke_user_callback(
    name: str,
    callback: Callable[..., object],
    *arguments: object,
    loop: asyncio.AbstractEventLoop | None = None,
) -> None:
    """Call a user's callback, which may be `async def`, on `loop`. An exception is logged, not raised."""
    call_on_loop(
        loop or callback_queue.loop or get_event_loop(), _run_user_callback, name, callback, arguments
    )


def _run_user_callback(name: str, callback: Callable[..., object], arguments: tuple[object, ...]) -> None:
    try:
        if asyncio.iscoroutine(result := callback(*arguments)):
            asyncio.ensure_future(result)  # noqa: RUF006
    except (Exception, asyncio.CancelledError) as error:
        report_error(f"The {name} callback raised an exception", error)


class BatchedCallbackFuture[T](asyncio.Future[T]):
    """A future whose done-callbacks go to `callback_queue`. `_succeed` and `_fail` do not schedule it."""

    _done_callbacks: tuple[QueuedCallback, ...] = ()
    _pending_call: Any = None
    """For a subclass that starts on demand: the argument of `_start`, until that is called."""

    # Each callback runs on the loop that added it, so a task of any loop may await this future.
    get_loop = staticmethod(get_event_loop)

    @override
    def add_done_callback(self, fn: Callable[[Self], object], /, *, context: Context | None = None) -> None:
        if self._pending_call is not None:
            self._start(self._pending_call)
        if context is None:
            context = copy_context()
        is_main_loop = get_event_loop() is callback_queue.loop
        entry = (fn, self, context if is_main_loop else callback_queue.bind_to_running_loop(context))
        if self.done():
            callback_queue.queue.append(entry)
            callback_queue.schedule()
        else:
            self._done_callbacks += (entry,)

    @override
    def remove_done_callback(self, fn: Callable[[Self], object], /) -> int:
        previous_count = len(self._done_callbacks)
        self._done_callbacks = tuple(entry for entry in self._done_callbacks if entry[0] != fn)
        return previous_count - len(self._done_callbacks)

    @override
    def cancel(self, msg: Any = None) -> bool:
        was_pending = super().cancel(msg)
        self._queue_callbacks()
        callback_queue.schedule()
        return was_pending

    def _start(self, pending_call: Any) -> None:
        raise NotImplementedError

    def _succeed(self, result: T) -> None:
        try:
            _set_result(self, result)
        except asyncio.InvalidStateError:
            return  # It was cancelled.
        callback_queue.queue += self._done_callbacks
        self._done_callbacks = ()

    def _fail(self, error: BaseException) -> None:
        if not self.done():
            asyncio.Future.set_exception(self, error)
            self._queue_callbacks()

    def _queue_callbacks(self) -> None:
        callback_queue.queue += self._done_callbacks
        self._done_callbacks = ()
