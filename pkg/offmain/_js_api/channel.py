"""Settles the promises of `web/api/channel.js`, many in one call to JavaScript."""

import asyncio
import json
from collections.abc import Coroutine
from contextvars import Context
from itertools import chain, groupby
from typing import Any

from offmain._jobs.call import get_superseded_error
from offmain._platform.ffi import Js, bridge
from offmain._runtime.callback_queue import callback_queue
from offmain._scheduler import Task

from .errors import describe_error
from .json_codec import Encoded, format_array

_has_attachments = tuple.__instancecheck__
_running_tasks = set[asyncio.Task[None]]()


class Channel:
    """Inside the engine's loop, `resolve` and `reject` are enough. Elsewhere, call `flush` after them."""

    def __init__(self, listener: Js) -> None:
        self._on_settled, self._on_encoded_result = listener.onSettled, listener.onEncodedResult
        self._results: dict[int, Encoded] = {}
        """By request id, in the order of settlement. An error is its JSON, under the negated id."""
        self._supersedable_tasks: dict[int, Task] = {}
        self._shared_results: dict[int, tuple[Encoded, list[int]]] = {}
        self._flush_callback = (self.flush, None, Context())

    def resolve(self, request_id: int, result: Encoded, task: Task | None = None) -> None:
        """The request is rejected instead if `task` is superseded before the flush."""
        if not self._results:
            callback_queue.queue.append(self._flush_callback)
        self._results[request_id] = result
        if task is not None and task.policy.supersedes is not None:
            self._supersedable_tasks[request_id] = task

    def resolve_shared(self, request_id: int, result: Encoded) -> None:
        """Like `resolve`, but all requests with this `result` object get one JavaScript value."""
        if not self._shared_results:
            callback_queue.queue.append(self._flush_callback)
        self._shared_results.setdefault(id(result), (result, []))[1].append(request_id)

    def reject(self, request_id: int, error: BaseException, **extra_fields: object) -> None:
        self.resolve(-request_id, json.dumps(describe_error(error) | extra_fields))

    def settle_with(self, request_id: int, operation: Coroutine[Any, Any, Encoded | None]) -> None:
        """Start `operation` now, and settle the request with its result or exception."""

        async def settle_request() -> None:
            try:
                result = await operation
            except Exception as error:
                self.reject(request_id, error)
            else:
                self.resolve(request_id, "null" if result is None else result)
            self.flush()

        start_coroutine(settle_request())

    def flush(self, _: None = None) -> None:
        while self._supersedable_tasks:
            request_id, task = self._supersedable_tasks.popitem()
            if (error := get_superseded_error(task)) is not None:
                del self._results[request_id]
                self.reject(request_id, error)
        results, self._results = self._results, {}
        # Each run of results without attachments is one JSON array, which is built without a Python loop.
        request_ids = iter(results)
        for has_attachments, run in groupby(results.values(), _has_attachments):
            if has_attachments:
                for result, request_id in zip(run, request_ids, strict=False):
                    self._send_encoded_result([request_id], result)
            else:
                self._on_settled(format_array(*chain.from_iterable(zip(run, request_ids, strict=False))))
        while self._shared_results:
            result, shared_ids = self._shared_results.pop(next(iter(self._shared_results)))
            self._send_encoded_result(shared_ids, result)

    def _send_encoded_result(self, request_ids: list[int], result: Encoded) -> None:
        self._on_encoded_result(bridge.to_js(request_ids), bridge.to_js(result))


def start_coroutine(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine` up to its first suspension now, and keep its task alive until it ends."""
    task = asyncio.Task(coroutine, loop=asyncio.get_event_loop(), eager_start=True)
    _running_tasks.add(task)
    task.add_done_callback(_running_tasks.discard)
