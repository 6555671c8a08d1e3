"""Runs a generator in a worker, in steps that grow only while the reader keeps up."""

from math import inf
from time import monotonic
from typing import Any, override

from offmain._errors import SerializationError
from offmain._runtime.decoding import decode_packet
from offmain._runtime.listener import StreamListener
from offmain._runtime.payload import Payload
from offmain._scheduler import outcomes
from offmain._serialization.builtin_types import NUMBER_OR_NONE_TYPES
from offmain._serialization.packet import unpack

from .call import submit_call
from .job import Job
from .options import Options

INITIAL_ITEM_CREDIT = 8
MAX_ITEM_CREDIT = 8192


class StreamJob(Job, StreamListener):
    """Its task is a STREAM request. The buffer holds numbers, and packets that `take` decodes."""

    _step_item_count = 0
    _function: object = None
    _definition: object = None
    """This and `_function` keep alive the classes that unread items name, after the task has ended."""

    def start(self, options: Options, function: Any, args: Any, kwargs: Any) -> None:
        options.forbid_dedupe("stream")
        self._function = function
        self.task.payload.item_credit = self._limit_credit(INITIAL_ITEM_CREDIT)
        submit_call(self.engine, self.task, self, options, function, args, kwargs)

    @override
    def take(self) -> Any:
        if type(item := Job.take(self)) in NUMBER_OR_NONE_TYPES:
            return item
        try:
            return decode_packet(item, "a yielded item")
        except SerializationError as error:
            self.buffer.clear()
            self.engine.end_task(self.task, outcomes.make_failure(error))
            raise

    @override
    def note_empty_read(self) -> None:
        payload: Payload | None = self.task.payload
        if payload is not None and self.read_count >= payload.item_credit:
            payload.item_credit = self._limit_credit(2 * payload.item_credit)

    def _limit_credit(self, item_count: int) -> int:
        """One and a half steps can be unread, which must not exceed `max_queued` items."""
        return min(item_count, MAX_ITEM_CREDIT, max(1, self.engine.scheduler.limits.max_queued * 2 // 3))

    @override
    def refill(self) -> None:
        self._resume(now := monotonic())
        self.engine.advance_and_schedule(now)

    def _resume(self, now: float) -> None:
        self._refill_threshold = inf
        self.engine.scheduler.resume_stream(self.task, now)

    @override
    def _on_items(self, items: list[Any], extra: Any) -> None:
        self._definition, was_empty = self.task.payload.definition, not self.buffer
        self.buffer += [item if type(item) in NUMBER_OR_NONE_TYPES else unpack(item, extra) for item in items]
        self._step_item_count += len(items)
        if was_empty:
            self.listener._on_results()

    @override
    def _on_suspended(self) -> None:
        """Resume once half of the step has been read, so that the reader and the generator overlap."""
        self._refill_threshold = self.read_count + len(self.buffer) - self._step_item_count // 2
        self._step_item_count = 0
        self.task.payload.file_view = None  # A generator sees the writes that precede each of its steps.
        if self.read_count >= self._refill_threshold:
            self._resume(monotonic())
