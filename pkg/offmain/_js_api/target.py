"""The base of pools, lanes and actors: it turns the calls of `web/api/target.js` into tasks.

A call is a header, which is the JSON array `[kind, options]`, an encoded payload, and optionally an object
with its signal and callbacks.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ClassVar, Concatenate

from offmain._jobs.call import create_task, encode_options, set_packet, submit_call
from offmain._jobs.options import Options
from offmain._jobs.stream import StreamJob
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._runtime.page_calls import current_call
from offmain._scheduler import FunctionProfile, Task

from . import worker_tasks
from .callbacks import find_waiting_calls
from .channel import Channel
from .errors import create_unknown_kind_error, return_errors
from .function_registry import CallableType
from .inputs import receive_objects, receive_value
from .json_codec import decode
from .listeners import CallListener, CallSpec
from .options import CALL_OPTIONS, OptionNames, translate_options
from .reader import JsReader, ReadListener
from .shared import JsShared

MAX_CACHED_SPEC_COUNT = 256

_NO_KEYWORDS: dict[str, Any] = {}


def attribute_to_callback[Target: JsTarget, **P, T](
    method: Callable[Concatenate[Target, P], T],
) -> Callable[Concatenate[Target, P], T]:
    """Submit the tasks of `method` as nested in the callbacks that may be waiting for them."""

    @wraps(method)
    def call_method(target: Target, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # A nested task ignores its lane's limits, which a guess must not cause.
        if not (calls := find_waiting_calls(target._engine)) or target._options.policy.lane is not None:
            return method(target, *args, **kwargs)
        for call in calls:
            call.server.mark_blocked(call)
        with current_call.set(calls[-1]):
            return method(target, *args, **kwargs)

    return call_method


class JsTarget:
    _call_type: ClassVar[messages.RequestType] = messages.CALL
    _stream_function: ClassVar[object] = staticmethod(worker_tasks.start_stream)

    def __init__(self, channel: Channel, engine: Engine, options: Options, *, confirms_cancel: bool) -> None:
        self._channel = channel
        self._engine = engine
        self._options = options
        self._confirms_cancel = confirms_cancel
        self._callable_types: Mapping[str, CallableType] = {}
        self._profiles: dict[tuple[str, int], FunctionProfile] = {}
        self._specs_by_header: dict[str, CallSpec] = {}

    @attribute_to_callback
    def submit_batch(self, request_id: int, lines: str, signal: Js | None, *shared: JsShared) -> None:
        """Submit calls with consecutive ids. A line is a header and its payloads, separated by tabs.

        `signal` was not aborted when the calls were made. `shared` holds the attachments of every payload.
        """
        tasks: list[Task] = []
        listeners: list[CallListener] = []
        for line in lines.split("\n"):
            header, *payloads = line.split("\t")
            request_ids = range(request_id, request_id + len(payloads))
            request_id = request_ids.stop
            try:
                spec = self._get_cached_spec(header)
                tasks += self._create_text_calls(spec, payloads, shared)
            except Exception as error:
                for rejected_id in request_ids:
                    self._channel.reject(rejected_id, error)
                self._channel.flush()
            else:
                listeners += [CallListener(spec, accepted_id) for accepted_id in request_ids]
        self._engine.submit_all(tasks, listeners, signal)

    def _create_text_calls(
        self, spec: CallSpec, payloads: list[str], shared: tuple[JsShared, ...]
    ) -> list[Task]:
        engine, profile, options, request_type = self._engine, spec.profile, spec.options, self._call_type
        function, leading_args = self._get_callee(spec.kind)
        handles = tuple([value.handle for value in shared]) if shared else ()
        definition, packets = engine.encoder.encode_text_calls(function, leading_args, payloads, handles)
        tasks = [create_task(profile, options, request_type, False) for _ in packets]
        for task, packet in zip(tasks, packets, strict=True):
            set_packet(task, definition, packet)
        if options.needs_encoding:
            for task, payload in zip(tasks, payloads, strict=True):
                encode_options(engine, task, options, function, (*leading_args, payload, *handles), {})
        return tasks

    @return_errors
    @attribute_to_callback
    def submit(self, request_id: int, header: str, payload: Js, objects: Js | None) -> None:
        """Submit one call that has attachments, callbacks or an aborted signal."""
        if objects is None:
            spec = self._get_cached_spec(header)
        else:
            spec, _ = self._parse_header(header, objects, self._call_type)
        listener = CallListener(spec, request_id)
        function, leading_args = self._get_callee(spec.kind)
        submit_task(spec, self._call_type, listener, function, *leading_args, receive_value(payload))

    @return_errors
    @attribute_to_callback
    def start_stream(self, header: str, payload: Js, objects: Js | None) -> JsReader:
        spec, _ = self._parse_header(header, objects, messages.STREAM)
        listener = ReadListener(spec)
        task = create_task(spec.profile, spec.options, messages.STREAM, False)
        job = listener.job = StreamJob(self._engine, task, listener, spec.options)
        job.start(spec.options, self._stream_function, (spec.kind, receive_value(payload)), _NO_KEYWORDS)
        return JsReader(listener, spec, self)

    def _get_cached_spec(self, header: str) -> CallSpec:
        if (spec := self._specs_by_header.get(header)) is not None:
            return spec
        if len(self._specs_by_header) >= MAX_CACHED_SPEC_COUNT:
            self._specs_by_header.clear()
        spec = self._specs_by_header[header] = self._parse_header(header, None, self._call_type)[0]
        return spec

    def _parse_header(
        self, header: str, objects: Js | None, request_type: int, extra_names: OptionNames | None = None
    ) -> tuple[CallSpec, dict[str, Any]]:
        """Return the call's spec, and those of its options that are in `extra_names`."""
        kind, js_options = decode(header)
        if kind not in self._callable_types:
            raise create_unknown_kind_error(kind, self._callable_types)
        extra_names = extra_names or {}
        overrides = translate_options(js_options | receive_objects(objects), {**CALL_OPTIONS, **extra_names})
        extra_options = {name: overrides.pop(name) for name in extra_names.values() if name in overrides}
        confirms_cancel = overrides.pop("confirm_cancel", self._confirms_cancel)
        if overrides.get("dedupe") is not None and overrides["dedupe"] is not True:
            overrides["dedupe"] = (kind, overrides["dedupe"])  # Kinds can share one Python function.
        options = self._merge_options(overrides)
        if (profile := self._profiles.get((kind, request_type))) is None:
            is_async = self._callable_types[kind] == "coroutine"
            profile = self._profiles[kind, request_type] = FunctionProfile(kind, is_async=is_async)
        return CallSpec(self._channel, self._engine, kind, profile, options, confirms_cancel), extra_options

    def _get_callee(self, kind: str) -> tuple[object, tuple[str, ...]]:
        """Return the function or method name that calls `kind`, and the arguments before the payload."""
        raise NotImplementedError

    def _merge_options(self, overrides: Mapping[str, Any]) -> Options:
        raise NotImplementedError


def submit_task(
    spec: CallSpec,
    request_type: messages.RequestType,
    listener: TaskListener,
    function: object,
    *args: object,
) -> None:
    task = create_task(spec.profile, spec.options, request_type, False)
    submit_call(spec.engine, task, listener, spec.options, function, args, _NO_KEYWORDS)
