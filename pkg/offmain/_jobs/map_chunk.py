"""One chunk of a map on the page: its items, and the outcomes that a worker reports for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, override

from offmain._errors import SerializationError
from offmain._protocol import messages
from offmain._protocol.remote_errors import decode_error
from offmain._runtime.decoding import decode_packet
from offmain._runtime.listener import ChunkListener, TaskListener
from offmain._scheduler import Task
from offmain._serialization.packet import Packed, unpack


class ItemOutcome(NamedTuple):
    value: Any
    is_error: bool


@dataclass(slots=True, eq=False)
class Chunk(ChunkListener):
    """Consecutive items, and the listener of their task. Item indices are relative to `start`."""

    start: int
    items: list[Any]
    _output_listener: TaskListener
    _on_chunk_done: Callable[[Chunk, Task, Any], None]
    is_tracked: bool = False
    """The worker reports each item from the first, and not only after an effect outside the worker."""
    running_index: int | None = None
    results_size: int = 0
    _item_outcomes: dict[int, ItemOutcome] = field(default_factory=dict)
    _has_crashed: bool = False

    def decode_reply(self, reply: Any) -> tuple[list[Any], list[int]]:
        """Return the results and the indices of the errors, or neither if an item could not be loaded."""
        value, extra = reply
        packed, separate_results, errors = messages.ChunkReply(*value)
        if packed is None:
            return ([], []) if len(self.items) > 1 else ([decode_error(errors[0], extra)], [0])
        results, is_error = self._decode_result(packed, extra)
        if is_error:  # The list has only built-in data, so the page is out of memory.
            return [results] * len(self.items), [*range(len(self.items))]
        item_outcomes = self._item_outcomes
        for index, result in separate_results.items():
            item_outcomes[index] = self._decode_result(result, extra)
        for index, error in errors.items():
            item_outcomes[index] = ItemOutcome(decode_error(error, extra), True)
        error_indices = []
        for index in sorted(item_outcomes):
            if index < len(results):  # An earlier attempt may have reported more items than this one.
                results[index], is_error = item_outcomes[index]
                error_indices += [index] * is_error
        return results, error_indices

    def resolve_failure(self, error: BaseException | None) -> dict[int, ItemOutcome]:
        """Return the outcomes by index after the task failed with `error`. Other items may run again."""
        failed_indices = [*range(len(self.items))]
        if self._has_crashed and len(self.items) > 1:
            failed_indices = [] if self.running_index is None else [self.running_index]
        return dict.fromkeys(failed_indices, ItemOutcome(error, True)) | self._item_outcomes

    def _decode_result(self, packed: Packed, extra: Any) -> ItemOutcome:
        packet = unpack(packed, extra)
        self.results_size += packet.size
        try:
            return ItemOutcome(decode_packet(packet, "a result"), False)
        except SerializationError as error:
            return ItemOutcome(error, True)

    @override
    def _on_item_started(self, index: int) -> None:
        self.running_index = index

    @override
    def _on_item_finished(self, value: Any, extra: Any) -> None:
        report = messages.ItemReport(*value)
        if report.result is not None:
            self._item_outcomes[report.item_index] = self._decode_result(report.result, extra)
        elif report.error is not None:
            self._item_outcomes[report.item_index] = ItemOutcome(decode_error(report.error, extra), True)

    @override
    def _on_crash(self, task: Task) -> None:
        if task.retry_count < task.policy.retries:  # The scheduler runs the whole chunk again.
            self.running_index = None
            self._item_outcomes.clear()
        else:
            self._has_crashed = True

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        self._on_chunk_done(self, task, reply)

    @override
    def _on_output(self, stream: str, text: str) -> bool:
        return self._output_listener._on_output(stream, text)
