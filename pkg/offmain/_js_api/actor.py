"""The handle behind `web/api/actor.js`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, override

from offmain._api.finalizers import register_finalizer
from offmain._jobs.actor import create_actor_engine, get_default_actor_options, merge_actor_options
from offmain._jobs.options import Options
from offmain._protocol import messages
from offmain._runtime.callback_queue import callback_queue
from offmain._scheduler import Task, outcomes

from . import worker_tasks
from .errors import return_errors
from .json_codec import Encoded, decode
from .listeners import CallSpec, ResultListener
from .options import translate_options
from .target import JsTarget, submit_task


class JsActor(JsTarget):
    """Its kinds are method names, which it passes to the methods of `worker_tasks.ActorAdapter`."""

    _call_type = messages.CALL_METHOD
    _stream_function = "start_stream"

    def __init__(self, pool: JsTarget) -> None:
        engine, options = create_actor_engine(pool._engine), get_default_actor_options(pool._options)
        super().__init__(pool._channel, engine, options, confirms_cancel=pool._confirms_cancel)
        self._pool = pool  # A pool closes when it is garbage-collected.
        register_finalizer(self, engine.close, outcomes.ACTOR_CLOSED)

    def create_instance(self, request_id: int, pool_spec: CallSpec, payload: Encoded) -> None:
        """Construct the object, and resolve the request with the types of its methods."""
        spec = replace(pool_spec, engine=self._engine, options=get_default_actor_options(pool_spec.options))

        def kill_worker() -> None:
            callback_queue.defer(
                lambda _: self._engine.close(outcomes.ACTOR_CLOSED, cancel_with=outcomes.ACTOR_KILLED)
            )

        def store_methods(_task: Task, callable_types: dict[str, Any]) -> None:
            self._callable_types = callable_types
            spec.channel.resolve(request_id, json.dumps(callable_types))

        def request_methods(_: None) -> None:
            listener = ResultListener(spec, request_id, None, store_methods, kill_worker)
            submit_task(spec, messages.CALL_METHOD, listener, "list_callable_types")

        listener = ResultListener(
            spec, request_id, None, lambda *_: callback_queue.defer(request_methods), kill_worker
        )
        submit_task(spec, messages.CREATE_ACTOR, listener, worker_tasks.create_actor, spec.kind, payload)

    @return_errors
    def close(self, request_id: int, options: str) -> None:
        kill = translate_options(decode(options), {"kill": "kill"}).get("kill")
        self._engine.close(outcomes.ACTOR_CLOSED, cancel_with=outcomes.ACTOR_KILLED if kill else None)
        self._channel.settle_with(request_id, self._engine.wait_until_closed())

    @override
    def _get_callee(self, kind: str) -> tuple[object, tuple[str, ...]]:
        return "call", (kind,)

    @override
    def _merge_options(self, overrides: Mapping[str, Any]) -> Options:
        return merge_actor_options(self._options, overrides)
