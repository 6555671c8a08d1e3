"""Gives each item of a map the state that the page sent, whatever the items before it changed."""

from typing import Any

from offmain._protocol.messages import ChunkOptions
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.packet import unpack
from offmain._serialization.random_streams import seed_generators
from offmain._serialization.worker_settings import worker_settings
from offmain._worker.invocation import Function, invoke
from offmain._worker.task_context import TaskContext

_NO_KEYWORDS: dict[str, Any] = {}


def load_chunk(task: TaskContext) -> tuple[Function, list[Any], ChunkOptions]:
    """Return the function to call on each item in order, the items, and the chunk's options."""
    chunk = _LoadedChunk(task)
    function = chunk.call_next_item if chunk.instance.needs_item_isolation() else chunk.instance.roots[0]
    return function, chunk.items, chunk.options


class _LoadedChunk:
    def __init__(self, task: TaskContext) -> None:
        self._task = task
        packed: Any = task.payload
        self._payload = unpack(packed, task.extra)
        self.instance = task.instance = definition_store.acquire(task.definition_id)
        (self._start, self.items, options), self._stream_numbers = self.instance.load_payload(self._payload)
        self.options = ChunkOptions(*options)
        self._has_links = self.instance.has_loaded_links or self.instance.is_extended
        self._reloaded_items: list[Any] | None = None
        self._item_index = 0
        self._has_seen_change = False

    def call_next_item(self, *args: Any) -> Any:
        index, instance = self._item_index, self.instance
        self._item_index += 1
        if index and not instance.is_unchanged_by_item(is_thorough=self._has_seen_change):
            self._reload()
            instance = self.instance
        if self._reloaded_items is not None:
            item = self._reloaded_items[index]
            args = item if self.options.unpacks_items else (item,)
        if instance.may_change_settings:
            worker_settings.start_task(instance.settings)
        if self._stream_numbers:
            seed_generators(instance.generators, self._stream_numbers, self._start + index)
        return invoke(instance.roots[0], args, _NO_KEYWORDS)

    def _reload(self) -> None:
        """The earlier items' results keep the objects that they refer to, so nothing is reset in place."""
        self._has_seen_change = True
        self.instance.release()
        definition_store.discard_instance(self._task.definition_id)
        self.instance = self._task.instance = definition_store.acquire(self._task.definition_id)
        if self._has_links:
            self._reloaded_items = self.instance.load_payload(self._payload)[0][1]
