"""The state of one assignment of a task to this worker."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context, ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol

from offmain._defaults import KILL_AFTER
from offmain._protocol import messages

if TYPE_CHECKING:
    from offmain._platform.ffi import Js
    from offmain._serialization.definitions.instance import DefinitionInstance

    from .cancellation.keyboard_interrupts import KeyboardInterrupts

NO_STATE: Any = object()
LONG_TASK_DURATION = 0.05
"""After this many seconds a chunk starts no more items, and a task polls for a pause request."""
CLEANUP_TIME_RATIO = 0.2
"""The last part of `kill_after`, which is reserved for `finally` blocks."""
MAX_CLEANUP_TIME = 1.0

_DEFAULT_OPTIONS = messages.RequestOptions(0, kill_after=KILL_AFTER)


class TaskServices(Protocol):
    """What the functions of `task_api.py` need from the worker."""

    def report_progress(self, task: TaskContext) -> None: ...
    def save_state(self, task: TaskContext, value: object) -> None: ...
    def check_cancellation(self, task: TaskContext, *, is_shield_exit: bool) -> None: ...


class TaskContext:
    """Fields that a short task never sets are class attributes, which keeps the constructor cheap."""

    asyncio_task: asyncio.Task[None] | None = None
    """Drives the handler's coroutine, if it returned one."""
    context: Context | None = None
    """The context for `asyncio_task`, if it continues an earlier assignment."""
    is_detached = False
    """The task has awaited, so it ends outside the dispatcher's loop."""
    end_callbacks: Sequence[Callable[[], object]] = ()
    """Called before the task's last report."""
    items: list[Any] | None = None
    """A chunk's items. Truncating the list ends the chunk after the current item."""
    results: list[Any] | None = None
    """Large results, referenced here so that they are freed after the reply."""
    output_size = 0
    """The number of characters that the task has printed."""
    input_buffer: bytearray | None = None
    """Input that the page has sent and the task has not read."""
    last_yield_time = 0.0
    item_report: messages.Report | None = None
    last_poll_time = 0.0
    last_pause_poll_time = 0.0

    was_interrupted = False
    """The cancellation has been raised in the task. Ticks do not raise it again, so that cleanup can run."""
    keyboard_interrupts: KeyboardInterrupts | None = None
    """Set for a console's run, which is cancelled with `KeyboardInterrupt`."""
    cancel_time = 0.0
    """When this worker learned of the cancellation."""
    next_state_check_time = 0.0
    """Until then, worker state that was found changed is not compared again."""
    shield_depth = 0
    is_pause_requested = False
    was_paused = False

    abort_controller: Js | None = None
    saved_state = NO_STATE
    progress: messages.ProgressValue | None = None

    def __init__(
        self,
        services: TaskServices,
        request: messages.TaskRequest,
        flag_tokens: messages.InterruptTokens,
        extra: Js,
        received_time: float,
    ) -> None:
        self.services = services
        (
            self.assignment_id,
            self.request_type,
            self.definition_id,
            self.payload,
            self.time_left,
            self.interrupt,
            options,
        ) = request
        self.options = _DEFAULT_OPTIONS if options is None else messages.RequestOptions(*options)
        if self.request_type and self.request_type not in messages.REQUEST_TYPES:
            raise messages.UnknownMessageError(f"Unknown request type: {self.request_type!r}")
        self.flag_tokens = flag_tokens
        self.extra = extra
        self.received_time = self.start_time = received_time
        self.is_active = False
        self.instance: DefinitionInstance | None = None
        self.cancel_reason: str | None = None

    def add_end_callback(self, callback: Callable[[], object]) -> None:
        self.end_callbacks = (*self.end_callbacks, callback)

    def truncate_if_long(self) -> bool:
        """Return True if the task has run for LONG_TASK_DURATION. If so, a chunk starts no more items."""
        is_long = monotonic() - self.start_time > LONG_TASK_DURATION
        if is_long and self.items is not None:
            del self.items[1:]
        return is_long

    def is_kill_imminent(self) -> bool:
        """Return True if this cancelled task has only its cleanup time left before `kill_after`."""
        if (kill_after := self.options.kill_after) is None:
            return False
        cleanup_time = min(kill_after * CLEANUP_TIME_RATIO, MAX_CLEANUP_TIME)
        return monotonic() - self.cancel_time >= kill_after - cleanup_time

    def get_deadline(self) -> float | None:
        """Return when `timeout` or `run_timeout` expires. A stream's `run_timeout` restarts at each item."""
        timeouts = (
            (self.received_time, self.time_left),
            (self.last_yield_time or self.start_time, self.options.run_timeout),
        )
        return min((start + timeout for start, timeout in timeouts if timeout is not None), default=None)


current_task = ContextVar[TaskContext | None]("offmain_task", default=None)


def get_active_task() -> TaskContext | None:
    """Return the task that the caller belongs to, or `None` if there is none or it has ended."""
    task = current_task.get()
    return task if task is not None and task.is_active else None
