"""The calls that a pool and a lane have, for `web/api/view.js`."""

from collections.abc import Mapping
from typing import Any, override

from offmain._api.view import View
from offmain._jobs.call import create_task
from offmain._jobs.map import MapJob
from offmain._jobs.options import Options
from offmain._jobs.sharing import decode_shared_result
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._scheduler import Task
from offmain._serialization.handles import Shared

from . import worker_tasks
from .channel import Channel
from .coalescer import JsCoalescer
from .errors import return_errors
from .inputs import receive_items, receive_value
from .listeners import ResultListener
from .options import COALESCE_OPTIONS, MAP_OPTIONS
from .reader import JsReader, ReadListener
from .shared import JsShared
from .target import JsTarget, attribute_to_callback, submit_task


class JsView(JsTarget):
    def __init__(self, channel: Channel, view: View, *, confirms_cancel: bool) -> None:
        super().__init__(channel, view._engine, view._options, confirms_cancel=confirms_cancel)
        self._view = view

    @return_errors
    @attribute_to_callback
    def start_map(self, header: str, map_input: Js, objects: Js | None) -> JsReader:
        spec, map_options = self._parse_header(header, objects, messages.CHUNK, MAP_OPTIONS)
        function = worker_tasks.get_entry_point(spec.kind, not map_options.pop("spread", False))
        listener = ReadListener(spec)
        task = create_task(spec.profile, spec.options, messages.CHUNK, False)
        job = listener.job = MapJob(self._engine, task, listener, spec.options)
        map_options = {"ordered": True, "chunksize": None, "return_exceptions": False} | map_options
        job.start(spec.options, function, [receive_items(map_input)], **map_options)
        return JsReader(listener, spec, self)

    @return_errors
    @attribute_to_callback
    def share_result(self, request_id: int, header: str, payload: Js, objects: Js | None) -> JsShared:
        """The request resolves when the returned handle has its value."""
        spec, _ = self._parse_header(header, objects, messages.SHARE)
        shared = JsShared(self._channel, self._view)

        def store_handle(task: Task, handle: Shared[Any]) -> None:
            shared.handle = handle
            spec.channel.resolve(request_id, "null", task)

        listener = ResultListener(spec, request_id, decode_shared_result, store_handle)
        submit_task(
            spec, messages.SHARE, listener, worker_tasks.call_for_sharing, spec.kind, receive_value(payload)
        )
        return shared

    @return_errors
    def create_coalescer(self, header: str, objects: Js | None) -> JsCoalescer:
        spec, coalesce_options = self._parse_header(header, objects, messages.CALL, COALESCE_OPTIONS)
        return JsCoalescer(spec, self, **coalesce_options)

    @override
    def _get_callee(self, kind: str) -> tuple[object, tuple[str, ...]]:
        return worker_tasks.get_entry_point(kind, False), ()

    @override
    def _merge_options(self, overrides: Mapping[str, Any]) -> Options:
        """`View.options` also starts the reserved workers when a call first names their priority."""
        return self._view.options(**overrides)._options
