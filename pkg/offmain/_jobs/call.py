"""One call: creates its task, serializes and submits it, and decodes its outcome."""

from collections.abc import Callable, Hashable
from functools import partial
from inspect import iscoroutinefunction
from types import BuiltinFunctionType, FunctionType
from typing import Any
from weakref import ref

from offmain._error_message import ApiName, ErrorMessage
from offmain._errors import SerializationError
from offmain._protocol import messages
from offmain._protocol.messages import RequestType
from offmain._protocol.remote_errors import decode_error
from offmain._runtime.decoding import create_decoding_error
from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._runtime.payload import Payload
from offmain._scheduler import FunctionProfile, Task, outcomes
from offmain._serialization.handles import Forwarded
from offmain._serialization.packet import Definition, Packet, load
from offmain._serialization.part_decoder import PartDecoder
from offmain._validation import validate_callable

from .options import Options

type Decoder = Callable[[Engine, Task, Any], Any]
"""Returns the result for the reply of a completed task that is not an ordinary call."""

MAX_PROFILE_COUNT = 1024
MAX_BATCHABLE_SIZE = 4096
"""A task with more bytes of arguments than this is sent in a message of its own."""

_profiles: dict[Hashable, tuple[FunctionProfile, object]] = {}
"""Each entry also holds its function's code, so that no other code gets the same id."""
_last_call: tuple[Callable[[], object], RequestType, FunctionProfile] = (
    lambda: None,
    messages.CALL,
    FunctionProfile(""),
)
"""The last lookup, with a weak reference to its function. Reading a function's attributes is slow."""


def get_function_profile(function: Any, request_type: RequestType) -> FunctionProfile:
    """All closures of one function share a profile. For CALL_METHOD, `function` is the method's name."""
    global _last_call  # noqa: PLW0603
    get_last_function, last_request_type, last_profile = _last_call
    if get_last_function() is function is not None and request_type == last_request_type:
        return last_profile
    key: Hashable
    if type(function) is FunctionType:
        name, code = function.__qualname__, function.__code__
        key = (name, id(code), request_type)  # Functions that one decorator wraps differ only in name.
    elif request_type == messages.CALL_METHOD:
        name, code, key = function, None, function
    else:
        target = function.func if isinstance(function, partial) else validate_callable("The task", function)
        name, code = getattr(target, "__qualname__", None) or type(target).__qualname__, None
        key = (
            name,
            type(function) is not BuiltinFunctionType and iscoroutinefunction(function),
            request_type,
        )
    if (entry := _profiles.get(key)) is None:
        if len(_profiles) >= MAX_PROFILE_COUNT:
            _profiles.clear()
        entry = _profiles[key] = FunctionProfile(name, is_async=iscoroutinefunction(function)), code
    if code is not None:
        _last_call = ref(function), request_type, entry[0]
    return entry[0]


def create_task(
    profile: FunctionProfile, options: Options, request_type: RequestType, waits_for_capacity: bool
) -> Task:
    payload = Payload()
    payload.interrupt = options.interrupt
    payload.definition = payload.packet = payload.file_view = None
    task = Task(profile, options.policy, payload, waits_for_capacity)
    if options.on_input is not None:
        payload.on_input = options.on_input
        task.disable_fast_path()
    if request_type != messages.CALL:
        payload.request_type = request_type
        if request_type == messages.CALL_METHOD:
            task.disable_fast_path()
        else:
            task.disable_batching()
    return task


def submit_call(
    engine: Engine,
    task: Task,
    listener: TaskListener,
    options: Options,
    function: Any,
    args: Any,
    kwargs: Any,
) -> None:
    """Submit `task` as `function(*args, **kwargs)`. A task that waits for capacity is serialized afterwards.

    A `SerializationError` becomes the task's outcome. The `ValueError` of `set_packet` is raised.
    """
    try:
        if options.needs_encoding:
            encode_options(engine, task, options, function, args, kwargs)
        if task.waits_for_capacity and engine.scheduler.must_wait(task.policy) and task.dedupe_key is None:
            task.payload.serialize = partial(serialize_call, engine, function, args, kwargs)
        else:
            definition, packet = engine.encoder.encode_call(function, args, kwargs, task)
            set_packet(task, definition, packet)
    except SerializationError as error:
        engine.reject_task(task, listener, outcomes.make_failure(error))
    else:
        engine.submit(task, listener, options.signal)


def serialize_call(engine: Engine, function: Any, args: Any, kwargs: Any, task: Task) -> None:
    set_packet(task, *engine.encoder.encode_call(function, args, kwargs))


def set_packet(task: Task, definition: Definition, packet: Packet[Any]) -> None:
    """Store the serialized call in `task`. Raise `ValueError` if it has both `transfer` and `retries`."""
    payload: Payload = task.payload
    payload.definition, payload.packet = definition, packet
    task.size = size = packet.size
    if size > MAX_BATCHABLE_SIZE or not packet.is_inline or definition.packet.transfer_indices:
        task.disable_batching()
        if task.policy.retries and (packet.transfer_indices or definition.packet.transfer_indices):
            name = ApiName("transfer()")
            raise ValueError(
                ErrorMessage(
                    t"{name} cannot be combined with retries={task.policy.retries}: a second attempt would "
                    t"have nothing to send. Pass the value without {name}, or use retries=0."
                )
            )


def set_coalesced_item(task: Task, item: Forwarded) -> None:
    """Store the serialized item of a coalescer's subscriber in `task`."""
    task.payload.coalesced_item, task.size = item, item.packet.size
    item.packet.copy_buffers()


def set_dedupe_key(task: Task, key: Hashable) -> None:
    task.dedupe_key = key
    task.disable_batching()


def encode_options(
    engine: Engine, task: Task, options: Options, function: Any, args: Any, kwargs: Any
) -> None:
    payload: Payload = task.payload
    if "saved_state" in options.values:
        task.disable_batching()
        payload.saved_state = engine.encoder.encode_value(options.values["saved_state"], "saved_state")
        payload.saved_state.copy_buffers()
    call_type = (payload.request_type, id(options.on_input))  # Other input can give another result.
    if options.dedupe is True:
        set_dedupe_key(task, (call_type, engine.encoder.compute_dedupe_key(function, args, kwargs)))
    elif options.dedupe is not None:
        set_dedupe_key(task, (call_type, engine.encoder.compute_dedupe_key(function, (), {}), options.dedupe))


def decode_outcome(
    engine: Engine, task: Task, reply: Any, decoder: Decoder | None
) -> tuple[Any, BaseException | None]:
    """Return `(result, None)` or `(None, error)` for the arguments of `TaskListener._on_done`."""
    outcome = task.outcome
    if outcome is outcomes.COMPLETED:
        try:
            if decoder is not None:
                return decoder(engine, task, reply), None
            if type(reply) is PartDecoder:
                return reply.get_value(), None
            # Each subscriber of a shared task gets its own copy of the JavaScript values.
            return load(reply[0], reply[1], not task.is_batchable and task.shared_task is not None), None
        except (Exception, SystemExit) as error:
            engine.scheduler.mark_result_unreadable(task)
            return None, create_decoding_error("the result", error)
    if outcome is outcomes.FAILED:
        return None, decode_error(*reply)
    return None, reply if outcome is outcomes.MAP_FAILED else (outcome or outcomes.CANCELLED).create_error()


def ignore_reply(_engine: Engine, _task: Task, _reply: Any) -> None:
    """The `Decoder` of maps and streams, whose results are in their buffers."""


def get_superseded_error(task: Task) -> Exception | None:
    """Return the error that replaces the unread results of `task`, if a later task has taken its key."""
    return outcomes.make_superseded(task.policy.supersedes).create_error() if task.is_superseded else None
