"""Calls a user's function on each item of a map's chunk."""

from asyncio import CancelledError
from collections.abc import Iterable
from types import CoroutineType
from typing import Any

from offmain._protocol import messages
from offmain._serialization.packet import Packet
from offmain._serialization.pickler import pack_builtin_value
from offmain._serialization.plain_values import copy_flat_value
from offmain._worker.effects import EffectMonitor
from offmain._worker.invocation import Function, await_result, invoke_for_each
from offmain._worker.outbox import Outbox
from offmain._worker.reporter import IntermediateReporter
from offmain._worker.task_context import TaskContext

from .call import Outcome, create_load_error
from .item_isolation import load_chunk

MAX_RESULTS_SIZE = 4 * 2**20
"""A chunk starts no more items once its captured results have this many bytes."""
MAX_UNCAPTURED_SIZE = 1024
"""If the first result has more bytes than this, every result is captured, and so measured."""


class ChunkHandler:
    def __init__(self, outbox: Outbox, reporter: IntermediateReporter, effects: EffectMonitor) -> None:
        self._outbox = outbox
        self._reporter = reporter
        self._effects = effects

    async def run(self, task: TaskContext) -> Outcome:
        outbox = self._outbox
        try:
            function, items, options = load_chunk(task)
        except (Exception, SystemExit) as error:
            # No item ran, so the page may send them again in smaller chunks.
            reply = messages.ChunkReply(None, {}, {0: outbox.pack_error(create_load_error(error))})
        else:
            chunk = _ChunkRun(outbox, self._reporter, self._effects, task, function, items, options)
            reply = await chunk.run()
        return messages.RETURNED, tuple(reply)


class _ChunkRun:
    """Runs one chunk. There are three modes, from fastest to slowest.

    If the first result is small and immutable, the other items run in one loop. Otherwise each result is
    captured before the next item can change it. From the first effect outside the worker, or if `is_tracked`,
    each item's start and outcome is also reported, so that after a crash the page knows which may run again.
    """

    def __init__(
        self,
        outbox: Outbox,
        reporter: IntermediateReporter,
        effects: EffectMonitor,
        task: TaskContext,
        function: Function,
        items: list[Any],
        options: messages.ChunkOptions,
    ) -> None:
        self._outbox = outbox
        self._reporter = reporter
        self._effects = effects
        self._task = task
        self._function = function
        self._items = task.items = items
        self._results = task.results = list[Any]()
        self._unpacks_items, self._returns_exceptions, self._is_tracked = options
        self._errors: dict[int, BaseException] = {}
        self._packets: dict[int, Packet] = {}
        """Results that are encoded separately. Like an error, each has `None` in `_results`."""
        self._has_awaited = False
        self._reported_indices = set[int]()
        self._reported_count = self._results_size = 0
        self._current_index: int | None = None
        """`None` during `_run_uncaptured_items`."""
        self._untruncated_items: list[Any] | None = None

    async def run(self) -> messages.ChunkReply:
        """Run the items until the last one, a time or size limit, or an error that ends the map."""
        outbox, effects, packet = self._outbox, self._effects, None
        if not self._is_tracked and len(self._items) > 1:
            effects.add_listener(self._start_tracking)
        try:
            await self._run_captured_items(max_count=1)
            if self._can_skip_capture():
                self._run_uncaptured_items()
                packet = await self._finish_uncaptured_items()
            if packet is None:
                await self._run_captured_items(max_count=len(self._items))
        finally:
            effects.remove_listener(self._start_tracking)
        pack = outbox.pack
        return messages.ChunkReply(
            pack(packet or outbox.encoder.encode_value(self._results, "the results")),
            {index: pack(result) for index, result in self._packets.items()},
            {
                index: outbox.pack_error(error)
                for index, error in self._errors.items()
                if index not in self._reported_indices
            },
        )

    def _has_next_item(self) -> bool:
        if self._results_size > MAX_RESULTS_SIZE or (self._errors and not self._returns_exceptions):
            return False
        return len(self._results) < len(self._items)

    def _can_skip_capture(self) -> bool:
        """Return True if the first item had no effect, and its result is small and immutable."""
        if self._is_tracked or self._errors or self._packets or self._has_awaited:
            return False
        return type(self._results[0]) not in {list, dict} and self._results_size <= MAX_UNCAPTURED_SIZE

    async def _run_captured_items(self, *, max_count: int) -> None:
        results, items = self._results, self._items
        while (index := len(results)) < max_count and self._has_next_item():
            if not (next_items := items[index : index + 1]):  # A tick can truncate the list at any line.
                return
            self._start_item(index)
            self._invoke_items(next_items)
            if (copied := copy_flat_value(results[index])) is None:
                await self._capture_result(index)
            else:
                results[index] = copied[0]
                self._results_size += copied[1]
            if self._is_tracked:
                self._report_captured_items(index)

    def _invoke_items(self, items: Iterable[Any]) -> None:
        """Append the results of `items`, up to and including the first that raises."""
        try:
            invoke_for_each(self._function, items, self._results, self._unpacks_items)
        except BaseException as error:
            self._record_error(len(self._results), error)
            self._results.append(None)

    def _run_uncaptured_items(self) -> None:
        self._current_index = None
        remaining_items = iter(self._items)
        next(remaining_items)
        while self._has_next_item():
            self._invoke_items(remaining_items)
        self._current_index = len(self._results) - 1
        if self._untruncated_items is not None:
            self._items[:] = self._untruncated_items
            self._task.truncate_if_long()

    async def _finish_uncaptured_items(self) -> Packet | None:
        """Return all results as one packet if they are built-in data. Otherwise capture each."""
        last_index = len(self._results) - 1
        if self._is_tracked:  # The last item had the effect, so it is reported before other code can crash.
            await self._capture_result(last_index)
            self._report_item(last_index)
            last_index -= 1
        else:
            self._effects.remove_listener(self._start_tracking)  # No user code runs here.
            if (packet := pack_builtin_value(self._results)) is not None:
                return packet
            self._effects.add_listener(self._start_tracking)
        for index in range(1, last_index + 1):
            if not self._returns_exceptions and self._errors and min(self._errors) < index:
                if type(result := self._results[index]) is CoroutineType:
                    result.close()
                self._results[index] = None
                continue
            self._start_item(index)
            await self._capture_result(index)
            if self._is_tracked:
                self._report_captured_items(index)
        return None

    async def _capture_result(self, index: int) -> None:
        result, self._results[index] = self._results[index], None
        try:
            if (copied := copy_flat_value(result)) is None and hasattr(type(result), "__await__"):
                self._has_awaited = True
                copied = copy_flat_value(result := await await_result(result))
                self._task.truncate_if_long()
            if copied is None:
                packet = self._outbox.encoder.encode_value(result, "the result")
                packet.copy_buffers()
                self._packets[index], size = packet, packet.size
            else:
                self._results[index], size = copied
            self._results_size += size
        except BaseException as error:
            self._record_error(index, error)

    def _record_error(self, index: int, error: BaseException) -> None:
        if isinstance(error, CancelledError) and self._task.cancel_reason is not None:
            raise error
        self._errors[index] = error

    # Tracking

    def _start_tracking(self) -> None:
        self._is_tracked = True
        if (index := self._current_index) is None:
            index, self._untruncated_items = len(self._results), self._items.copy()
            del self._items[1:]
        self._outbox.buffer((self._task.assignment_id, messages.ITEM_STARTED, 0.0, index))

    def _start_item(self, index: int) -> None:
        self._current_index = index
        if self._is_tracked:
            self._outbox.buffer((self._task.assignment_id, messages.ITEM_STARTED, 0.0, index))

    def _report_captured_items(self, latest_index: int) -> None:
        self._report_item(latest_index)
        for index in range(self._reported_count, latest_index):
            self._report_item(index)
        self._reported_count = latest_index + 1

    def _report_item(self, index: int) -> None:
        """The page ignores a reported item's entry in the final reply."""
        if index in self._reported_indices:
            return
        self._reported_indices.add(index)
        outbox = self._outbox
        if index in self._errors:
            report = messages.ItemReport(index, None, outbox.pack_error(self._errors[index]))
        else:
            packet = self._packets.pop(index, None) or outbox.encoder.encode_value(
                self._results[index], "the result"
            )
            report, self._results[index] = messages.ItemReport(index, outbox.pack(packet), None), None
        self._reporter.report_chunk_item(self._task, tuple(report))
