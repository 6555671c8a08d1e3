"""The handle behind `pool.coalesce()`."""

from functools import partial

from offmain._jobs.call import create_task
from offmain._jobs.coalescing import (
    DEFAULT_MAX_ITEMS,
    DEFAULT_WINDOW,
    create_coalescing_key,
    decode_coalesced_result,
    submit_item,
)
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._scheduler import Task

from . import worker_tasks
from .errors import return_errors
from .inputs import receive_value
from .json_codec import Encoded
from .listeners import CallSpec, ResultListener


class JsCoalescer:
    def __init__(
        self,
        spec: CallSpec,
        view: object,
        window: object = DEFAULT_WINDOW,
        max_items: object = DEFAULT_MAX_ITEMS,
    ) -> None:
        self._spec = spec
        self._view = view  # A pool closes when it is garbage-collected.
        self._key = create_coalescing_key(spec.options, window, max_items)
        self._function = partial(worker_tasks.call_with_items, spec.kind)

    @return_errors
    def add(self, request_id: int, item: Js) -> None:
        spec = self._spec

        def resolve_request(_task: Task, result: Encoded) -> None:
            spec.channel.resolve_shared(request_id, result)

        task = create_task(spec.profile, spec.options, messages.CALL, False)
        listener = ResultListener(spec, request_id, decode_coalesced_result, resolve_request)
        submit_item(spec.engine, task, listener, spec.options, self._key, self._function, receive_value(item))
