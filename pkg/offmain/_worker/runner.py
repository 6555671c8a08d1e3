"""Runs one task with the handler for its request type, and turns an exception into an outcome."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context

from offmain._protocol import messages

from .cancellation.interrupter import Interrupter
from .effects import EffectMonitor
from .handlers.actor import ActorHandler
from .handlers.call import Actor, CallHandler, Handler, Outcome, ShareHandler
from .handlers.chunk import ChunkHandler
from .handlers.console import ConsoleHandler
from .handlers.stream import StreamHandler
from .outbox import Outbox
from .reporter import IntermediateReporter
from .stdio.progress_reporter import ProgressReporter
from .task_context import TaskContext, current_task

_set_current_task = current_task.set  # A method call on an imported name creates a bound method each time.
_PAUSABLE_REQUEST_TYPES = frozenset({messages.CALL, messages.SHARE})


class Runner:
    """It also implements `TaskServices`."""

    def __init__(
        self,
        outbox: Outbox,
        reporter: IntermediateReporter,
        progress: ProgressReporter,
        interrupter: Interrupter,
        effects: EffectMonitor,
        on_end: Callable[[TaskContext, messages.ReportType, object], None],
    ) -> None:
        self.outbox = outbox
        self.interrupter = interrupter
        self._reporter = reporter
        self._progress = progress
        self._on_end = on_end
        actor = Actor()
        calls, streams = CallHandler(outbox, actor), StreamHandler(outbox, actor, reporter, interrupter)
        self._handlers: dict[messages.RequestType, Handler] = {
            messages.CALL: calls.start,
            messages.CALL_METHOD: calls.start,
            messages.SHARE: ShareHandler(outbox, actor).start,
            messages.CREATE_ACTOR: ActorHandler(outbox, actor).start,
            messages.CHUNK: ChunkHandler(outbox, reporter, effects).run,
            messages.STREAM: streams.start,
            messages.RESUME: streams.resume,
            messages.ABANDON: streams.resume,
            messages.CONSOLE: ConsoleHandler(outbox).run,
        }

    def start(self, task: TaskContext) -> None:
        """Run `task` until it ends or awaits. The caller must supply a new context."""
        _set_current_task(task)
        task.is_active = True
        try:
            outcome = self._handlers[task.request_type](task)
        except BaseException as error:
            outcome = self._create_error_outcome(task, error)
        if isinstance(outcome, tuple):
            report_type, value = outcome
            self._on_end(task, report_type, value)
        else:
            context = copy_context() if task.context is None else task.context
            loop = asyncio.get_event_loop()
            asyncio.Task(self._await_outcome(task, outcome), loop=loop, context=context, eager_start=True)

    async def _await_outcome(self, task: TaskContext, pending_outcome: Awaitable[Outcome]) -> None:
        current_task.set(task)
        task.asyncio_task = asyncio.current_task()
        try:
            report_type, value = await pending_outcome
        except BaseException as error:
            report_type, value = self._create_error_outcome(task, error)
        task.asyncio_task = None
        self._on_end(task, report_type, value)

    def _create_error_outcome(self, task: TaskContext, error: BaseException) -> Outcome:
        if isinstance(error, asyncio.CancelledError) and (task.cancel_reason is not None or task.was_paused):
            return messages.CANCELLED, None
        return messages.RAISED, self.outbox.pack_error(error)

    # TaskServices

    def report_progress(self, task: TaskContext) -> None:
        self._progress.add_progress(task)

    def save_state(self, task: TaskContext, value: object) -> None:
        packed = self.outbox.pack(self.outbox.encoder.encode_value(value, "the state to save"))
        task.saved_state = value
        self._reporter.report_saved_state(task, packed)
        may_pause = not task.was_paused and task.request_type in _PAUSABLE_REQUEST_TYPES
        if may_pause and self.interrupter.must_pause(task):
            task.was_paused = True
            raise asyncio.CancelledError("the page is hidden, and the task will resume from its saved state")
        self.interrupter.checkpoint(task)

    def check_cancellation(self, task: TaskContext, *, is_shield_exit: bool) -> None:
        self.interrupter.checkpoint(task, repeat=not is_shield_exit, protect_state=is_shield_exit)
