"""The handle behind `web/api/pool.js`: a `Pool` that takes and returns encoded values."""

import json
from collections.abc import Callable

from offmain._api.pool import Pool
from offmain._errors import Error
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._scheduler import TaskMetric, outcomes
from offmain._validation import validate_option_names

from . import worker_tasks
from .actor import JsActor
from .channel import Channel
from .console import JsConsole
from .errors import return_errors
from .inputs import receive_objects, receive_value
from .json_codec import Encoded, decode
from .metrics import format_metrics
from .options import CALL_OPTIONS, LANE_OPTIONS, POOL_OPTIONS, translate_options
from .shared import JsShared, SharedArgument
from .source_files import reserve_paths, validate_imports, validate_module_name, write_files
from .view import JsView


@return_errors
def open_pool(request_id: int, listener: Js, options_text: str, objects: Js | None, sources: Js) -> JsPool:
    """The request resolves to the type of each kind. Only workers import the modules, which may be slow."""
    options = translate_options(decode(options_text) | receive_objects(objects), POOL_OPTIONS)
    confirms_cancel, on_metric = options.pop("confirm_cancel", False), options.pop("on_metric", None)
    imports = validate_imports(options.pop("imports", ()))
    modules = {validate_module_name(name): content.to_bytes() for name, content in sources.modules}
    initializer = None if sources.initializer is None else _receive_initializer(sources.initializer)
    paths = write_files(sources.files)
    pool = Pool(
        initializer=worker_tasks.initialize_worker, initargs=(modules, imports, initializer), **options
    )
    reserve_paths(pool._engine, paths)
    js_pool = JsPool(Channel(listener), pool, confirms_cancel=confirms_cancel)
    js_pool._channel.settle_with(request_id, js_pool._load_callable_types(on_metric))
    return js_pool


def _receive_initializer(call: Js) -> tuple[str, Encoded]:
    kind, options = decode(call.header)
    validate_option_names(options | receive_objects(call.objects), ("kind", "args", "kwargs", "payload"))
    return kind, receive_value(call.payload)


class JsPool(JsView):
    _view: Pool

    async def _load_callable_types(self, on_metric: Callable[[TaskMetric], object] | None) -> Encoded:
        view = self._view.options(priority="normal", timeout=None, run_timeout=None, when_hidden="run")
        try:
            self._callable_types = await view.submit(worker_tasks.list_callable_types)
        except Error:
            await self._view.close(cancel=True)
            raise
        # The metrics are of the caller's tasks alone.
        self._engine.scheduler.clear_completed_tasks()
        self._engine.metric_observers += [] if on_metric is None else [on_metric]
        return json.dumps(self._callable_types)

    @return_errors
    def share(self, value: Js) -> JsShared:
        shared = JsShared(self._channel, self._view)
        shared.handle = self._view.share(SharedArgument(receive_value(value)))
        return shared

    @return_errors
    def create_lane(self, options: str) -> JsView:
        lane_options = translate_options({"name": None} | decode(options), LANE_OPTIONS)
        lane = JsView(self._channel, self._view.lane(**lane_options), confirms_cancel=self._confirms_cancel)
        lane._callable_types, lane._profiles = self._callable_types, self._profiles
        return lane

    @return_errors
    def create_actor(self, request_id: int, header: str, payload: Js, objects: Js | None) -> JsActor:
        spec, _ = self._parse_header(header, objects, messages.CREATE_ACTOR)
        arguments = receive_value(payload)
        actor = JsActor(self)
        actor.create_instance(request_id, spec, arguments)
        return actor

    @return_errors
    def create_console(self, request_id: int, files: Js) -> JsConsole:
        return JsConsole(request_id, self, files)

    @return_errors
    def wait_until_ready(self, request_id: int, options: str) -> None:
        self._channel.settle_with(request_id, self._view.ready(**decode(options)))

    @return_errors
    def supersede(self, options: str) -> None:
        self._view.supersede(translate_options(decode(options), CALL_OPTIONS).get("supersedes"))

    def format_stats(self) -> str:
        return format_metrics(self._view.stats())

    @return_errors
    def close(self, request_id: int, options: str) -> None:
        cancel = translate_options(decode(options), {"cancel": "cancel"}).get("cancel")
        self._engine.close(outcomes.POOL_CLOSED, cancel_with=outcomes.POOL_TERMINATED if cancel else None)
        self._channel.settle_with(request_id, self._engine.wait_until_closed())

    def abort(self, request_id: int, reason: str) -> None:
        """The `signal` of `createPool` was aborted."""
        outcome = outcomes.make_aborted(reason)
        self._engine.close(outcome, cancel_with=outcome)
        self._channel.settle_with(request_id, self._engine.wait_until_closed())
