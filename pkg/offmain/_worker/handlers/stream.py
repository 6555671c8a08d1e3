"""Runs a generator in steps, each of which yields as many items as the page has given credit for."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Iterable
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, override

from offmain._protocol import messages
from offmain._serialization.builtin_types import NUMBER_OR_NONE_TYPES
from offmain._serialization.definitions.instance import DefinitionInstance
from offmain._worker.cancellation.interrupter import Interrupter
from offmain._worker.invocation import AnyIterator, advance_iterator
from offmain._worker.outbox import Outbox
from offmain._worker.reporter import IntermediateReporter
from offmain._worker.task_context import TaskContext

from .call import Actor, CallHandler, Outcome

MAX_STEP_BYTES = 4 * 2**20


@dataclass(slots=True)
class _OpenStream:
    items: AnyIterator
    context: Context
    instance: DefinitionInstance | None
    input_buffer: bytearray = field(default_factory=bytearray)
    options: messages.RequestOptions | None = None
    """Those of the last step under `interrupt="auto"`. An ABANDON request has only the task's id."""


class StreamHandler(CallHandler):
    def __init__(
        self, outbox: Outbox, actor: Actor, reporter: IntermediateReporter, interrupter: Interrupter
    ) -> None:
        super().__init__(outbox, actor)
        self._reporter = reporter
        self._interrupter = interrupter
        self._detector = interrupter.mutation_detector
        self._streams: dict[int, _OpenStream] = {}

    def resume(self, task: TaskContext) -> Outcome | Awaitable[Outcome]:
        """Handle a RESUME or an ABANDON request."""
        if (stream := self._streams.get(task.options.task_id)) is None:
            return messages.NOT_STARTED, None
        task.add_end_callback(self._actor.on_task_end)
        task.context = stream.context
        return self._run_step(task, stream)

    @override
    def _finish(self, task: TaskContext, result: Any) -> Awaitable[Outcome]:
        context = copy_context() if task.asyncio_task is None else task.asyncio_task.get_context()
        stream = _OpenStream(_create_iterator(result), context, task.instance)
        stream.input_buffer += task.input_buffer or b""
        self._streams[task.options.task_id], task.context = stream, context
        return self._run_step(task, stream)

    async def _run_step(self, task: TaskContext, stream: _OpenStream) -> Outcome:
        task.instance, task.input_buffer = stream.instance, stream.input_buffer
        if stream.instance is not None:
            stream.instance.resume()
        report_type: messages.ReportType = messages.CANCELLED
        try:
            if task.request_type != messages.ABANDON and task.cancel_reason is None:
                if await self._send_items(task, stream):
                    report_type = messages.RETURNED
                elif task.cancel_reason is None:
                    report_type = messages.SUSPENDED
            if report_type == messages.CANCELLED:
                await self._drain_while_state_is_partial(task, stream)
        finally:
            if report_type != messages.SUSPENDED:
                self._detector.remove_stream(task.options.task_id)
                del self._streams[task.options.task_id]
                await _close_iterator(stream.items)
        return report_type, None

    async def _send_items(self, task: TaskContext, stream: _OpenStream) -> bool:
        """Report items until the step's credit is used. Return True if the generator is exhausted."""
        outbox, remaining_count, remaining_bytes = self._outbox, task.options.item_credit, MAX_STEP_BYTES
        report_item = self._reporter.report_stream_item

        def send_item(item: object) -> bool:
            nonlocal remaining_count, remaining_bytes
            remaining_count -= 1
            if type(item) not in NUMBER_OR_NONE_TYPES:
                packet = outbox.encoder.encode_value(item, "a yielded item")
                item, remaining_bytes = outbox.pack(packet), remaining_bytes - packet.size
                if remaining_bytes <= 0:
                    remaining_count = 0
            if report_item(task, item) and self._interrupter.must_pause(task):
                return False
            return remaining_count > 0 and task.cancel_reason is None

        if task.interrupt is None:
            stream.options = task.options
            self._detector.record_stream_step(task.options.task_id)
        return await advance_iterator(stream.items, send_item)

    async def _drain_while_state_is_partial(self, task: TaskContext, stream: _OpenStream) -> None:
        """Discard the items of a stream that is about to be closed, while its cancellation is deferred."""
        detector, stream_id = self._detector, task.options.task_id
        may_have_mutated = detector.is_stream_unchecked(stream_id) or detector.is_stream_mutating(stream_id)
        if task.was_interrupted or stream.options is None or not may_have_mutated:
            return
        task.interrupt, task.options = None, stream.options
        task.cancel_time = task.cancel_time or task.received_time
        protection = self._interrupter.state_protection
        if protection.defers_cancellation(task):
            self._interrupter.request_cancellation(task, "the stream was closed")
            await advance_iterator(stream.items, lambda _: protection.defers_cancellation(task))
        task.was_interrupted = True  # Closing the generator must not be interrupted.


def _create_iterator(result: object) -> AnyIterator:
    if isinstance(result, AsyncIterable):
        return aiter(result)
    if isinstance(result, Iterable):
        return iter(result)
    raise TypeError(f"stream() needs a generator function, and this one returned {type(result).__name__}.")


async def _close_iterator(items: AnyIterator) -> None:
    if isinstance(items, AsyncGenerator):
        await items.aclose()
    elif hasattr(items, "close"):
        items.close()
