"""Converts one worker's reports to scheduler events and listener calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any

from offmain._errors import SerializationError
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._protocol.messages import Report, ReportType
from offmain._protocol.remote_errors import decode_error
from offmain._scheduler import MAX_BATCHABLE_DURATION, FunctionProfile, Scheduler, Task, Worker, outcomes
from offmain._serialization.encoder import Encoder
from offmain._serialization.packet import Packet, unpack
from offmain._serialization.part_decoder import PartDecoder

from . import page_calls
from .callback_queue import report_error
from .decoding import decode_packet
from .file_subscription import FileSubscription
from .listener import ChunkListener, StreamListener, TaskListener
from .output import deliver_output

_TASK_REPORT_TYPES = frozenset(
    {
        messages.ITEMS,
        messages.SAVED,
        messages.PROGRESS,
        messages.ITEM_STARTED,
        messages.ITEM_FINISHED,
        messages.RESULT_PART,
    }
)
"""The intermediate reports that are ignored once their task has ended."""


class ResponseHandler:
    def __init__(
        self,
        scheduler: Scheduler,
        encoder: Encoder,
        worker: Worker,
        files: FileSubscription,
        page_call_server: page_calls.PageCallServer,
    ) -> None:
        self._scheduler = scheduler
        self._encoder = encoder
        self._worker = worker
        self._files = files
        self._page_call_server = page_call_server

    def handle_reports(self, reports: list[Report], extra: Js, now: float) -> float:
        """Return the current time, which is later than `now` if a user's callback may have run."""
        scheduler, tasks = self._scheduler, self._worker.tasks
        durations_by_profile: dict[FunctionProfile, list[float]] = defaultdict(list)
        for assignment_id, report_type, duration, value in reports:
            task = tasks.get(assignment_id)
            if report_type == messages.RETURNED and task is not None:
                reply = task.payload.result_decoder if value is None else (value, extra)
                scheduler.handle_finished(task, outcomes.COMPLETED, reply, duration, now, False)
            elif report_type > messages.SUSPENDED:
                self._handle_intermediate_report(task, assignment_id, report_type, value, extra, now)
                now = monotonic()
                continue
            elif task is None:
                scheduler.count_stale_response()
                continue
            else:
                self._handle_final_report(task, report_type, duration, value, extra, now)
                if report_type > messages.CANCELLED:
                    continue
            if task.is_batchable:
                durations_by_profile[task.profile].append(duration)
        for profile, durations in durations_by_profile.items():
            call_count, total_duration = len(durations), sum(durations)
            # One more short call adds no information, and would decay the samples of earlier batches.
            if call_count > 1 or total_duration >= MAX_BATCHABLE_DURATION or not profile.is_short:
                profile.add_sample(call_count, total_duration)
        return now

    def _handle_final_report(
        self, task: Task, report_type: ReportType, duration: float, value: Any, extra: Js, now: float
    ) -> None:
        scheduler = self._scheduler
        match report_type:
            case messages.RAISED:
                if task.outcome is not None:
                    message = f"{task.profile.name} raised an exception after it was cancelled"
                    report_error(message, decode_error(value, extra))
                is_retryable = messages.RemoteError(*value).is_retryable
                scheduler.handle_finished(task, outcomes.FAILED, (value, extra), duration, now, is_retryable)
            case messages.CANCELLED:
                scheduler.handle_stopped(task, duration, now)
            case messages.NOT_STARTED:
                scheduler.handle_not_started(task, now)
            case messages.SUSPENDED:
                scheduler.handle_suspended(task, duration, now)
                if task.outcome is None:
                    listener: StreamListener = task.listener
                    listener._on_suspended()
            case _:
                raise messages.UnknownMessageError(f"Unknown report type: {report_type!r}")

    def _handle_intermediate_report(
        self,
        task: Task | None,
        assignment_id: int,
        report_type: ReportType,
        value: Any,
        extra: Js,
        now: float,
    ) -> None:
        if report_type in _TASK_REPORT_TYPES:
            if task is not None and task.outcome is None:
                self._handle_task_report(task, report_type, value, extra, now)
            return
        match report_type:
            case messages.OUTPUT | messages.CLEANUP_OUTPUT:
                stream, text = value
                is_cleanup = report_type == messages.CLEANUP_OUTPUT
                deliver_output(task, _iterate_listeners(task), stream, text, is_cleanup=is_cleanup)
            case messages.BATCH_TIMED_OUT:
                self._scheduler.handle_batch_timeout(self._worker, value, now)
            case messages.FILES:
                self._apply_file_writes(task, value, extra, now)
            case messages.EFFECT:
                self._scheduler.handle_effect(self._worker, assignment_id)
            case _ if report_type in page_calls.REPORT_TYPES:
                self._page_call_server.handle_report(task, report_type, value, extra)
            case _:
                raise messages.UnknownMessageError(f"Unknown report type: {report_type!r}")

    def _handle_task_report(
        self, task: Task, report_type: ReportType, value: Any, extra: Js, now: float
    ) -> None:
        match report_type:
            case messages.ITEMS:
                self._scheduler.handle_yield(task, now)
                stream_listener: StreamListener = task.listener
                stream_listener._on_items(value, extra)
            case messages.PROGRESS:
                for listener in _iterate_listeners(task):
                    listener._on_progress(*value)
            case messages.RESULT_PART:
                part = messages.ResultPart(*value)
                if part.is_first:
                    task.payload.result_decoder = PartDecoder()
                task.payload.result_decoder.add_part(unpack(part.packed, extra), is_last=part.is_last)
            case messages.SAVED:
                self._save_state(task, unpack(value, extra), _iterate_listeners(task))
            case _:
                chunk_listener: ChunkListener = task.listener
                if report_type == messages.ITEM_STARTED:
                    chunk_listener._on_item_started(value)
                else:
                    chunk_listener._on_item_finished(value, extra)

    def _apply_file_writes(self, task: Task | None, value: Any, extra: Js, now: float) -> None:
        if not (errors := self._files.apply_report(value, extra)):
            return
        message = "The page could not store a file that a task wrote"
        if task is None or task.outcome is not None:
            report_error(message, errors[0])
        else:
            self._scheduler.end_task(task, outcomes.make_failure(OSError(f"{message}: {errors[0]}")), now)

    def _save_state(self, task: Task, packet: Packet, listeners: Iterable[TaskListener]) -> None:
        """Serialize the state again, so that its classes reach whichever worker resumes the task."""
        try:
            state = decode_packet(packet, "the saved state")
            if task.parent is None:
                task.payload.saved_state = self._encoder.encode_value(state, "the saved state")
                task.payload.saved_state.copy_buffers()
                task.disable_batching()
        except SerializationError as error:
            self._scheduler.end_task(task, outcomes.make_failure(error), monotonic())
            return
        for listener in listeners:
            listener._on_state_saved(state)


def _iterate_listeners(task: Task | None) -> Iterator[TaskListener]:
    """Yield the listener of each caller of `task` that has not ended. A listener may end the next caller."""
    for caller in () if task is None else [*(task.subscribers or [task])]:
        if caller.outcome is None:
            yield caller.listener
