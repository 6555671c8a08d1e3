"""Receives a worker's messages, runs its batches, and returns the rest of a batch that times out."""

import asyncio
from asyncio import _set_running_loop
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from time import monotonic
from typing import Any

from offmain._platform.events import Timer
from offmain._platform.ffi import Js
from offmain._protocol import envelope, messages
from offmain._serialization.definitions.initializer_globals import initializer_globals
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.packet import unpack
from offmain._serialization.part_decoder import argument_parts
from offmain._serialization.worker_settings import worker_settings

from .cancellation.interrupter import Interrupter
from .effects import EffectMonitor
from .environment import enter_worker
from .files import FileSync
from .initializer import run_initializer
from .outbox import Outbox
from .page_calls import PageCaller
from .reporter import IntermediateReporter
from .runner import Runner
from .stdio.progress_reporter import ProgressReporter
from .stdio.stdin import StandardInput
from .stdio.stdout import replace_output_streams
from .task_context import TaskContext

BATCH_TIMEOUT = 0.015
"""A batch that has run for this many seconds returns the tasks that it has not started."""
FREE_DELAY = 0.01
"""Large results are freed this late, or at the next request, because the page may need this core."""

_CONTINUATION_TYPES = frozenset({messages.RESUME, messages.ABANDON})
_STREAM_TYPES = _CONTINUATION_TYPES | {messages.STREAM}


class Dispatcher:
    """The three methods that every task passes through are long, because splitting them would slow it."""

    def __init__(self, host: Js, boot_request: messages.BootRequest, cells: Js | None) -> None:
        self._host = host
        self._boot_request = boot_request
        self._loop = asyncio.get_event_loop()
        self._context = copy_context()
        """Each task runs in a copy, and so sees what the initializer set but not what other tasks set."""
        self._reinitialization: asyncio.Task[None] | None = None
        """Runs the initializer again. Meanwhile, requests wait in `_deferred_requests`."""
        self._deferred_requests = deque[tuple[Any, Js]]()
        self._early_messages: dict[int, list[messages.ControlMessage]] = {}
        """Control messages that arrived before their task's request, by assignment id."""
        self._pending_tasks = deque[TaskContext]()
        self._active_tasks: dict[int, TaskContext] = {}
        self._last_assignment_id = 0
        self._last_end_time = 0.0
        self._is_timer_set = self._has_batch_timed_out = False
        self._has_unreported_effect = False
        """The running task of a batch has had an effect, so its result must not be buffered."""
        self._tasks_to_free: list[TaskContext] = []
        self._free_timer = Timer(self._tasks_to_free.clear)

        outbox = self._outbox = Outbox(host)
        effects = self._effects = EffectMonitor(host)
        self._files = FileSync(host, outbox, boot_request.write_mode)
        self._write_flag = self._files.write_flag
        self.progress = ProgressReporter(host, outbox, effects)
        reporter = self._reporter = IntermediateReporter(
            outbox, self.progress, self._files, effects, self._set_timer
        )
        interrupter = self._interrupter = Interrupter(
            host, boot_request.mechanisms, cells, self._flush_overdue_work
        )
        self._suspender = interrupter.suspender
        self._detector = interrupter.mutation_detector
        self._page_caller = PageCaller(outbox, reporter, effects, interrupter, boot_request.mechanisms)
        self._stdin = StandardInput(self._page_caller)
        self._runner = Runner(outbox, reporter, self.progress, interrupter, effects, self._end_task)

    def install(self) -> None:
        """Install the standard streams and the cancellation hooks, and start to receive messages."""
        enter_worker()
        replace_output_streams(self.progress)
        self._stdin.install()
        self._page_caller.install()
        self._detector.install(lambda: bool(self._active_tasks))
        self._interrupter.install()
        self._host.serve(self._on_request, self._on_control_message)

    def finish_boot(self, version: str) -> None:
        """Take the current context and the initializer's state as each task's start, and ask for tasks."""
        self._detector.watch("__main__", initializer_globals.values)
        self._context = copy_context()
        self.send_control_message(messages.Ready(version, self._interrupter.mechanism))
        self.send_control_message(messages.Credit(self._boot_request.concurrency))

    def send_control_message(self, message: messages.ControlMessage) -> None:
        envelope.send_control_message(self._host.sendControl, message)

    # Requests

    def _on_request(self, body: Js, extra: Js = None) -> None:
        if self._suspender.is_suspended or self._deferred_requests:
            # Keep their order, because one may carry the definition that the next one uses.
            self._deferred_requests.append((envelope.read(body), extra))
            self._loop.call_soon(self._read_deferred_request)
        else:
            self._handle_request(envelope.read(body), extra)

    def _handle_request(self, message: Any, extra: Js) -> None:  # noqa: C901
        if self._tasks_to_free:
            self._tasks_to_free.clear()
        try:
            flag_tokens, update, task_requests, extends_batch = message
            now = monotonic()
            tasks = [TaskContext(self._runner, request, flag_tokens, extra, now) for request in task_requests]
        except TypeError, ValueError:
            # The request may have held tasks, definitions or files, so this worker cannot continue.
            self.send_control_message(messages.Malformed())
            self._host.abortInterpreter("a message from the page could not be read")
            return
        if self._write_flag[0] and not self._active_tasks:
            self._files.report_background_writes()
        if update is not None:
            if self._update_files(extra):
                self._deferred_requests.appendleft((message, extra))
                self._start_reinitialization()
                return
            _update_definitions(messages.DefinitionUpdate(*update), extra)
        if extends_batch and (self._has_batch_timed_out or self._active_tasks):
            self._report_batch_timeout()
            self._outbox.flush()
        elif tasks:
            self._has_batch_timed_out = False
            self._pending_tasks += tasks
            if extends_batch or tasks[0] is not tasks[-1]:
                self._effects.add_listener(self._report_effect)
            self._last_assignment_id = tasks[-1].assignment_id
            if self._early_messages:
                self._replay_early_messages()
            if now < self._interrupter.blocked_until:
                self._interrupter.poll(tasks[0])  # It may have been cancelled while it waited.
            self._run_pending_tasks(now)

    def _read_deferred_request(self) -> None:
        if self._deferred_requests and self._reinitialization is None:
            with self._exit_on_error():
                self._handle_request(*self._deferred_requests.popleft())

    def _update_files(self, extra: Js) -> bool:
        """Apply the files in `extra` once. Return True if the initializer must run again before any task."""
        if not hasattr(extra, "files"):
            return False
        files = extra.files
        del extra.files
        return self._files.apply_update(files) and self._boot_request.initializer is not None

    def _start_reinitialization(self) -> None:
        if self._pending_tasks:
            self._return_pending_tasks()
            self._outbox.flush()
        self._reinitialization = self._loop.create_task(self._reinitialize(), context=self._context.copy())

    async def _reinitialize(self) -> None:
        try:
            initializer = unpack(self._boot_request.initializer or b"", self._host.bootRequest)
            await run_initializer(initializer, self._boot_request.assigned_globals)
        except BaseException as error:
            self._host.abortInterpreter(
                f"the initializer raised {error!r} when it ran again after a module changed"
            )
        self._detector.watch("__main__", initializer_globals.values)
        if not self._active_tasks:  # Otherwise its writes cannot be told from those of the running tasks.
            self._files.finish_initialization()
            self._detector.mark_consistent()
        self._context = copy_context()
        self._reinitialization = None
        for _ in self._deferred_requests:
            self._loop.call_soon(self._read_deferred_request)

    # Control messages

    def _on_control_message(self, body: Js, extra: Js = None) -> None:
        try:
            message = messages.decode_control_message(envelope.read(body))
        except messages.UnknownMessageError:
            message = messages.Malformed()
        self._handle_control_message(message, extra)
        self._suspender.wake()

    def _handle_control_message(self, message: messages.ControlMessage, extra: Js = None) -> None:
        match message:
            case messages.PageReply():
                self._page_caller.handle_reply(message, extra)
            case messages.Cancel() | messages.Pause() if message.assignment_id > self._last_assignment_id:
                self._early_messages.setdefault(message.assignment_id, []).append(message)
            case messages.Cancel(assignment_id, reason) if task := self._find_task(assignment_id):
                self._interrupter.request_cancellation(task, reason)
            case messages.Pause(assignment_id) if task := self._find_task(assignment_id):
                task.is_pause_requested = True
            case messages.Cancel() | messages.Pause():
                pass  # The task has ended.
            case _:
                self.send_control_message(messages.Malformed())

    def _replay_early_messages(self) -> None:
        for assignment_id in [*self._early_messages]:
            if assignment_id <= self._last_assignment_id:
                for message in self._early_messages.pop(assignment_id):
                    self._handle_control_message(message)

    def _find_task(self, assignment_id: int) -> TaskContext | None:
        return self._active_tasks.get(assignment_id) or next(
            (task for task in self._pending_tasks if task.assignment_id == assignment_id), None
        )

    # Running a batch

    def _run_pending_tasks(self, now: float) -> None:
        """One task's end time is the next one's start time, which saves a reading of the clock."""
        pending_tasks, start_task, context, loop = (
            self._pending_tasks,
            self._runner.start,
            self._context,
            self._loop,
        )
        self._last_end_time = now
        while pending_tasks:
            task = pending_tasks.popleft()
            task.start_time = start_time = self._last_end_time
            if task.cancel_reason is None:
                wait_time, time_left = start_time - task.received_time, task.time_left
                must_return = wait_time > BATCH_TIMEOUT or (
                    time_left is not None and 0 < wait_time >= time_left
                )
            else:
                must_return = task.request_type not in _CONTINUATION_TYPES  # A stream must clean up.
            if must_return:
                self._report_batch_timeout()
                self._outbox.buffer((task.assignment_id, messages.NOT_STARTED, 0.0, None))
                continue
            self._active_tasks[task.assignment_id] = task
            if task.options.has_input:
                self._stdin.redirect_descriptor()
            _set_running_loop(loop)  # An earlier task may have started another loop.
            context.copy().run(start_task, task)
            if task.is_active:  # It is awaiting. `_end_task` resumes the batch.
                task.is_detached = True
                self._set_timer()
                return
        self._end_batch()

    def _end_batch(self) -> None:
        if self._effects.listeners:
            self._effects.remove_listener(self._report_effect)
        if self._outbox.reports:
            self._outbox.flush()
        if not self._active_tasks:
            if self._detector.baselines:
                self._detector.mark_consistent()
            if not worker_settings.is_verified:
                worker_settings.verify()

    def _end_task(self, task: TaskContext, report_type: messages.ReportType, value: object) -> None:  # noqa: C901
        if task.end_callbacks:
            for callback in task.end_callbacks:
                callback()
        if task.instance is not None and report_type != messages.SUSPENDED:
            task.instance.release()
        task.is_active = False
        del self._active_tasks[task.assignment_id]
        if self.progress.is_pending:
            self.progress.buffer_reports()
        self._last_end_time = now = monotonic()
        if not self._pending_tasks and now - task.received_time > BATCH_TIMEOUT:
            self._report_batch_timeout()
        try:
            if self._write_flag[0]:
                self._report_final_writes(task, report_type)
            report = (task.assignment_id, report_type, now - task.start_time, value)
            self._outbox.add(report, len(self._pending_tasks) > 0)
            if self._has_unreported_effect:
                self._flush_result_of_effect()
        except Exception as error:
            self._host.abortInterpreter(f"it could not send a result ({error})")
        if task.results is not None:
            self._tasks_to_free.append(task)
            self._free_timer.set(FREE_DELAY)
        if task.is_detached:
            if self._pending_tasks:
                self._loop.call_soon(self._resume_batch, self._pending_tasks[0])
            elif not self._active_tasks:
                self._detector.mark_consistent()

    def _resume_batch(self, next_task: TaskContext) -> None:
        if self._pending_tasks and self._pending_tasks[0] is next_task:  # Otherwise the batch timed out.
            with self._exit_on_error():
                self._run_pending_tasks(monotonic())

    @contextmanager
    def _exit_on_error(self) -> Iterator[None]:
        """The event loop would only log an error, and the page would never get a report."""
        try:
            yield
        except Exception as error:
            self._host.abortInterpreter(repr(error))

    # Effects

    def _report_effect(self) -> None:
        """If the page terminates this worker, it runs every unreported task again except this one."""
        self._has_unreported_effect = True
        for assignment_id in self._active_tasks:
            self._outbox.buffer((assignment_id, messages.EFFECT, 0.0, None))
        self._outbox.flush()
        if not self._active_tasks and self._pending_tasks:  # A callback caused it, between two tasks.
            self._effects.add_listener(self._report_effect)

    def _flush_result_of_effect(self) -> None:
        self._has_unreported_effect = False
        self._outbox.flush()
        if self._pending_tasks:
            self._effects.add_listener(self._report_effect)

    def _report_final_writes(self, task: TaskContext, report_type: messages.ReportType) -> None:
        # A stream's writes are reported with each item, so its last ones complete the earlier ones.
        is_cancelled = report_type == messages.CANCELLED and task.cancel_reason is not None
        is_interrupted = is_cancelled and task.request_type not in _STREAM_TYPES
        if self._files.report_writes(task.assignment_id, is_interrupted=is_interrupted):
            self._return_pending_tasks()  # No task may start until the page has restored those files.
        if not self._outbox.reports:  # The writes have been posted.
            self._has_unreported_effect = True

    # The batch timeout

    def _return_pending_tasks(self) -> None:
        self._report_batch_timeout()
        while self._pending_tasks:
            task = self._pending_tasks.popleft()
            self._outbox.buffer((task.assignment_id, messages.NOT_STARTED, 0.0, None))

    def _report_batch_timeout(self) -> None:
        """Tell the page to requeue any extension of this batch that it has posted."""
        if not self._has_batch_timed_out:
            self._has_batch_timed_out = True
            self._outbox.buffer((0, messages.BATCH_TIMED_OUT, 0.0, self._last_assignment_id))

    def _flush_overdue_work(self) -> None:
        """Keep pending tasks and buffered reports from waiting for a long task."""
        oldest_task = next(iter(self._active_tasks.values()), None) or next(iter(self._pending_tasks), None)
        if oldest_task is not None and monotonic() - oldest_task.received_time > BATCH_TIMEOUT:
            self._return_pending_tasks()
        self._reporter.flush_if_due()

    def _set_timer(self) -> None:
        """Ticks occur only while Python runs, so a timer replaces them while a task awaits."""
        if not self._is_timer_set and (self._pending_tasks or self._outbox.reports):
            self._is_timer_set = True
            self._loop.call_later(BATCH_TIMEOUT, self._on_timer)

    def _on_timer(self) -> None:
        self._is_timer_set = False
        self._flush_overdue_work()
        self._set_timer()


def _update_definitions(update: messages.DefinitionUpdate, extra: Js) -> None:
    entries = [messages.DefinitionEntry(*fields) for fields in update.added]
    for definition_id in update.released_ids:
        definition_store.remove(definition_id)
        argument_parts.remove(definition_id)
    for entry in entries:
        if entry.argument_part is None:
            definition_store.add(entry.definition_id, unpack(entry.packed, extra))
        else:
            argument_parts.add(*entry.argument_part, unpack(entry.packed, extra))
    for entry in entries if update.preloads else ():
        if entry.argument_part is not None:
            argument_parts.decode(entry.argument_part[0])
        elif entry.is_shared:
            with suppress(Exception, SystemExit):  # The first task that needs it reports the error.
                definition_store.preload(entry.definition_id)
