"""Calls one function on many items, in chunks that are separate tasks."""

import sys
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import replace
from heapq import heappop, heappush
from itertools import groupby
from math import inf
from time import monotonic
from typing import Any, override

from offmain._errors import SerializationError
from offmain._protocol import messages
from offmain._runtime.callback_queue import TIME_SLICE, callback_queue
from offmain._runtime.payload import Payload
from offmain._scheduler import Release, Task, outcomes
from offmain._serialization.packet import Definition, Packet
from offmain._serialization.plain_values import has_repeated_mutable
from offmain._validation import validate_count, validate_optional

from .call import create_task, decode_outcome, set_packet
from .chunk_sizer import ChunkSizer
from .job import Job
from .map_chunk import Chunk
from .map_input import capture_items, open_input
from .options import Options
from .reorder_buffer import ReorderBuffer, ResultRange

MAX_UNREAD_BYTES = 32 * 2**20
"""No chunk is submitted while the unread results are larger than this, or than `max_queued_bytes`."""
MAX_CHUNKS_PER_WORKER = 2
MAX_ITERATOR_GROWTH_FACTOR = 64
"""An iterator's items have unknown sizes, so one read takes at most this many times the items read so far."""


class MapJob(Job):
    """Its task is a CHUNK request that no worker runs. It is the parent of the chunks' tasks."""

    collected: list[Any] | None = None
    """After `collect_all`, results go to this list and not to `buffer`, and count as read."""

    def start(
        self,
        options: Options,
        function: Any,
        iterables: Sequence[Any],
        *,
        ordered: bool,
        chunksize: int | None,
        return_exceptions: bool,
    ) -> None:
        options.forbid_dedupe("map")
        if not iterables:
            raise TypeError("map() needs at least one iterable.")
        validate_optional(validate_count, "chunksize", chunksize, minimum=1)
        engine, task, policy = self.engine, self.task, options.policy
        self._sizer = sizer = ChunkSizer(engine.scheduler, task.profile, chunksize)
        self._input = open_input(iterables, self._handle_input, self._capture_item, sizer.max_capture_bytes)
        sizer.total_count = self._input.total_count
        if policy.run_timeout is not None:
            sizer.fixed_length = 1
        self._reorder_buffer = ReorderBuffer(is_ordered=ordered)
        self._returns_exceptions, self._unpacks_items = return_exceptions, len(iterables) > 1
        self._chunk_options = options
        if not policy.uses_fast_path:
            self._chunk_options = replace(options, policy=replace(policy, timeout=None, supersedes=None))
        self._context = copy_context()
        self._input_count = self._finished_count = 0
        self._chunk_tasks = set[Task]()
        self._pending_ranges: list[tuple[int, list[Any]]] = []
        """A heap of the start index and the items of each range that must be submitted again."""
        self._crashed_ranges: list[range] = []
        """Items that were on a worker that crashed, where the item that caused it is not known."""
        self._first_error_index = inf
        self._is_submitting = False
        task.is_map = True
        try:
            # The function is serialized once, so that every item sees the globals as they are now.
            self._encoder: Any = engine.encoder.start_map(function, self._input.first_item)
        except SerializationError as error:
            self._encoder = None
            engine.reject_task(task, self, outcomes.make_failure(error))
            return
        engine.submit(task, self, options.signal)
        if self._is_limited_by_read_ahead():
            engine.at_end_of_turn(self.refill)  # If `collect_all` comes first, the chunks can be longer.
        else:
            self.refill()

    @property
    def total_count(self) -> int | None:
        return self._input.total_count

    def collect_all(self) -> None:
        """Move the buffered results, and all later ones, to `collected`."""
        self.detach_from_reader()
        self._collect([*self.buffer])
        self.buffer.clear()
        self.refill()

    @override
    def refill(self) -> None:
        self._submit_chunks()
        callback_queue.schedule()

    @override
    async def wait_for_release(self) -> Release:
        await super().wait_for_release()
        releases = {await self.engine.wait_for_release(task) for task in [*self._chunk_tasks]}
        if "killed" in releases or "stopped" in releases:
            return "killed" if "killed" in releases else "stopped"
        if self.task.outcome is outcomes.COMPLETED:
            return "finished"
        return "stopped" if self._finished_count else "not-started"

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        super()._on_done(task, reply)
        self._input.close()
        self._reorder_buffer.clear()
        self._encoder, self._pending_ranges = None, []
        del self._chunk_options  # Its callbacks may refer to the map.

    # Reading the input

    def _handle_input(self, _: None) -> None:
        self.refill()

    def _capture_item(self, item: Any) -> tuple[Any, int]:
        return (item, 0) if self._encoder is None else self._encoder.capture_item(item)

    def _get_chunk_length(self, read_ahead_limit: int) -> int:
        has_active_reader = self.read_count > 0 and self.task.needs_reader
        return self._sizer.get_length(read_ahead_limit, has_active_reader=has_active_reader)

    def _is_limited_by_read_ahead(self) -> bool:
        """Return True if only `max_queued`, which `collect_all` lifts, shortens the first chunks."""
        total_count, limit = self._input.total_count or 0, self.engine.scheduler.limits.max_queued
        if self._input.first_item is None or total_count <= limit:
            return False
        return self._get_chunk_length(total_count) > self._get_chunk_length(limit)

    def _must_wait_for_reader(self) -> bool:
        """Return True if the unread results exceed their byte limit, and set the refill threshold."""
        max_bytes = min(MAX_UNREAD_BYTES, self.engine.scheduler.limits.max_queued_bytes)
        if self._reorder_buffer.get_unread_bytes(self.read_count) <= max_bytes or self.collected is not None:
            return False
        if (range_end := self._reorder_buffer.get_first_range_end()) is None:
            return bool(self._chunk_tasks)  # With none, the reader is waiting for the next chunk.
        self._refill_threshold = range_end
        return True

    def _take_next_range(self) -> tuple[int, list[Any]]:
        """Return the start index and the items of the next chunk. There are none if it must wait."""
        is_unlimited = self.collected is not None and self._input.first_item is not None
        read_ahead_limit = sys.maxsize if is_unlimited else self.engine.scheduler.limits.max_queued
        length, start = self._get_chunk_length(read_ahead_limit), self._input_count
        if self._pending_ranges:
            start, items = heappop(self._pending_ranges)
            if start > self._first_error_index:
                self._pending_ranges.clear()
                return start, []
            self._requeue_range(start + length, items[length:])
            return start, items[:length]
        if self._input.is_exhausted or self._first_error_index < inf:
            return start, []
        if start + length - self.read_count > read_ahead_limit:
            self._refill_threshold = start + length - read_ahead_limit
            return start, []
        items = self._input.take(self._limit_read_length(length))
        self._input_count += len(items)
        return start, items

    def _limit_read_length(self, length: int) -> int:
        """This map's items may be far larger than those of the function's last map, so measure the first."""
        sizer, first_item = self._sizer, self._input.first_item
        if sizer.fixed_length is not None or length == 1:
            return length
        if first_item is None:
            return min(length, max(1, MAX_ITERATOR_GROWTH_FACTOR * self._input_count))
        if not self._input_count:
            try:
                sizer.bytes_per_item = self.engine.encoder.detach_value(
                    first_item, "the first item"
                ).packet.size
            except SerializationError:
                return 1
        return max(1, min(length, int(sizer.target_bytes / sizer.bytes_per_item)))

    def _requeue_range(self, start: int, items: list[Any]) -> None:
        if items:
            heappush(self._pending_ranges, (start, items))

    def _split_chunk(self, chunk: Chunk) -> None:
        middle = len(chunk.items) // 2
        self._requeue_range(chunk.start, chunk.items[:middle])
        self._requeue_range(chunk.start + middle, chunk.items[middle:])

    # Submitting chunks. The caller runs or schedules `callback_queue` afterwards.

    def _submit_chunks(self) -> None:
        if self._is_submitting or self.task.outcome is not None:
            return
        max_chunk_count = MAX_CHUNKS_PER_WORKER * self.engine.scheduler.limits.workers
        end_time = monotonic() + TIME_SLICE
        self._is_submitting, self._refill_threshold = True, inf
        try:
            while len(self._chunk_tasks) < max_chunk_count and self.task.outcome is None:
                if (self._input.is_exhausted and not self._pending_ranges) or self._must_wait_for_reader():
                    break
                start, items = self._take_next_range()
                if not items:
                    break
                self._submit_chunk(Chunk(start, items, self.listener, self._queue_finished_chunk))
                if monotonic() > end_time:
                    callback_queue.defer(self._handle_input)
                    break
        finally:
            self._is_submitting = False
        if self._input.is_exhausted and not (self._chunk_tasks or self._pending_ranges):
            self._finish(self._input.error)

    def _submit_chunk(self, chunk: Chunk) -> None:
        end = chunk.start + len(chunk.items)
        chunk.is_tracked = any(chunk.start < span.stop and span.start < end for span in self._crashed_ranges)
        try:
            definition, packet = self._encode_chunk(chunk)
        except SerializationError as error:
            if len(chunk.items) == 1:
                self._record_results(chunk.start, [error], [0], 0)
            else:
                self._split_chunk(chunk)
            return
        if self.task.outcome is not None:  # The input or an item's `__reduce__` has cancelled the map.
            return
        task = create_task(self.task.profile, self._chunk_options, messages.CHUNK, True)
        payload: Payload = task.payload
        task.parent, payload.keeps_attachments = self.task, len(chunk.items) > 1
        if self._input.first_item is not None:  # An iterator may write the file that its next item names.
            payload.file_view = self.task.payload.file_view
        try:
            set_packet(task, definition, packet)
        except ValueError as error:
            self._finish(error)
            return
        if packet.transfer_indices:
            self._sizer.fixed_length = 1  # An item that is returned unstarted could not be transferred again.
        self._sizer.bytes_per_item = packet.size / len(chunk.items)
        if len(chunk.items) > 1 and (packet.transfer_indices or self._sizer.is_oversized(packet.size)):
            self._requeue_range(chunk.start, chunk.items)
        else:
            self._chunk_tasks.add(task)
            self.engine.submit(task, chunk, None)

    def _encode_chunk(self, chunk: Chunk) -> tuple[Definition, Packet]:
        """Items that share a mutable object are encoded separately, so that each gets its own copy."""
        options = tuple(
            messages.ChunkOptions(self._unpacks_items, self._returns_exceptions, chunk.is_tracked)
        )
        if self._input.may_repeat_objects and len(chunk.items) > 1:
            if (encoded := self._encoder.encode_numbers(chunk.items, chunk.start, options)) is not None:
                return encoded  # type: ignore[no-any-return]
            if has_repeated_mutable(chunk.items):
                items: list[Any] = []
                capture_items(chunk.items, items, self._capture_item, self._sizer.max_capture_bytes)
                self._requeue_range(chunk.start + len(items), chunk.items[len(items) :])
                chunk.items = items
        return self._encoder.encode_chunk(chunk.items, chunk.start, options)  # type: ignore[no-any-return]

    # Receiving results

    def _queue_finished_chunk(self, chunk: Chunk, task: Task, reply: Any) -> None:
        """The engine calls this from its loop, which the submission of the next chunks must not re-enter."""
        if self.task.outcome is None:
            callback_queue.queue.append(
                (self._handle_finished_chunk, (chunk, task, reply), self._context.copy())
            )

    def _handle_finished_chunk(self, arguments: tuple[Chunk, Task, Any]) -> None:
        chunk, task, reply = arguments
        if self.task.outcome is not None:
            return  # The chunk stays in `_chunk_tasks`, for `wait_for_release`.
        self._chunk_tasks.remove(task)
        if task.outcome is outcomes.COMPLETED:
            self._record_reply(chunk, reply, task.duration)
        else:
            self._record_failure(chunk, decode_outcome(self.engine, task, reply, None)[1])
        self._submit_chunks()

    def _record_reply(self, chunk: Chunk, reply: Any, duration: float) -> None:
        results, error_indices = chunk.decode_reply(reply)
        if not results:
            self._split_chunk(chunk)
            return
        self.task.profile.add_sample(len(results), duration)
        self._sizer.bytes_per_result = chunk.results_size / len(results)
        if self._returns_exceptions or not error_indices:
            self._requeue_range(chunk.start + len(results), chunk.items[len(results) :])
        self._record_results(chunk.start, results, error_indices, chunk.results_size)

    def _record_failure(self, chunk: Chunk, error: BaseException | None) -> None:
        """Record the items whose outcome is known, and requeue those that had no effect."""
        item_outcomes = chunk.resolve_failure(error)
        if not item_outcomes and chunk.is_tracked:  # The worker crashed while it decoded the items.
            self._split_chunk(chunk)
            return
        if chunk.running_index is None and len(item_outcomes) < len(chunk.items):
            self._crashed_ranges.append(range(chunk.start, chunk.start + len(chunk.items)))
        for is_known, group in groupby(range(len(chunk.items)), item_outcomes.__contains__):
            indices = [*group]
            start = chunk.start + indices[0]
            if not is_known:
                self._requeue_range(start, chunk.items[indices[0] : indices[-1] + 1])
            elif self.task.outcome is None:
                results = [item_outcomes[index].value for index in indices]
                error_indices = [
                    offset for offset, index in enumerate(indices) if item_outcomes[index].is_error
                ]
                byte_count = chunk.results_size * len(indices) / len(item_outcomes)
                self._record_results(start, results, error_indices, byte_count)

    def _record_results(
        self, start: int, results: list[Any], error_indices: Sequence[int], byte_count: float
    ) -> None:
        error = None
        if error_indices and not self._returns_exceptions:
            error, results = results[error_indices[0]], results[: error_indices[0]]
            self._first_error_index = min(self._first_error_index, start + error_indices[0])
        self._finished_count += len(results)
        if results:
            self.listener._on_progress(self._finished_count, self._input.total_count, None)
        self._reorder_buffer.add(start, ResultRange(results, error, byte_count))
        while self.task.outcome is None and (result_range := self._reorder_buffer.pop_next()) is not None:
            if self.collected is None:
                self.buffer += result_range.results
            else:
                self._collect(result_range.results)
            if result_range.error is not None:
                self._finish(result_range.error)
        if self.buffer:
            self.listener._on_results()

    def _collect(self, results: list[Any]) -> None:
        if self.collected:
            self.collected += results
        else:
            self.collected = results
        self.read_count += len(results)

    def _finish(self, error: BaseException | None) -> None:
        outcome = outcomes.COMPLETED if error is None else outcomes.MAP_FAILED
        self.engine.scheduler.end_task(self.task, outcome, now := monotonic(), error)
        self.engine.advance(now)
