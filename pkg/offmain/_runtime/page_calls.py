"""The page's end of calls from a worker: runs callbacks and `on_input`, and sends their replies."""

import asyncio
import marshal
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from inspect import isawaitable
from time import monotonic
from typing import Any, Protocol

from offmain._errors import PoolClosed, SerializationError
from offmain._platform.ffi import Js
from offmain._platform.mailboxes import MailboxWriter
from offmain._protocol import envelope, messages
from offmain._protocol.remote_errors import pack_error
from offmain._scheduler import Scheduler, Task, Worker
from offmain._serialization.callbacks import callbacks_by_id
from offmain._serialization.encoder import Encoder
from offmain._serialization.packet import Attachments, Definition, Packed, Packet, unpack

from .callback_queue import callback_queue
from .decoding import decode_packet

CLOSE_TIMEOUT = 2
"""Seconds for which a closing pool waits for the result of one callback or `on_input`."""
REPORT_TYPES = frozenset(
    {messages.PAGE_CALL, messages.PAGE_CALL_ABANDONED, messages.MAILBOX_REPLACED, messages.HELD_CALLBACKS}
)


class ServerOwner(Protocol):
    """The parts of the engine that a `PageCallServer` uses."""

    scheduler: Scheduler
    encoder: Encoder
    is_close_awaited: bool

    def advance_and_schedule(self, now: float) -> None: ...


@dataclass(slots=True, eq=False)
class PendingCall:
    server: PageCallServer
    request: messages.PageCall
    extra: Js
    task: Task | None
    """`None` if an initializer or a task's background work made the call."""
    function: Callable[..., Any] | None
    asyncio_task: asyncio.Task[None] | None = None
    has_submitted: bool = False
    """The function has submitted a task to the caller's own pool."""


current_call = ContextVar[PendingCall | None]("offmain_page_call", default=None)
"""The call that the running code serves. It is inherited by the asyncio tasks that the callback starts."""


def is_serving_page_call(engine: ServerOwner) -> bool:
    """Return True if the running asyncio task is a callback for which a worker of `engine` is waiting."""
    call = current_call.get()
    if call is None or call.server.engine is not engine or call.function is None:
        return False
    # The callback's task starts eagerly, so `asyncio_task` is unset during its first step.
    return call.asyncio_task in {None, asyncio.current_task()}


class PageCallServer:
    """Serves one worker. A call continues after its task's cancellation, until the worker abandons it."""

    def __init__(self, engine: ServerOwner, worker: Worker, post_control: Js) -> None:
        self.engine = engine
        self._worker = worker
        self._post_control = post_control
        self._pending_calls: dict[int, PendingCall] = {}
        self._mailbox_writer = MailboxWriter()
        self._undelivered_reply = b""
        """The reply that did not fit in the worker's last mailbox."""
        self._held_callbacks: list[object] = []
        self._keepalive: dict[int, object] = {}
        """The callbacks and classes in the replies to calls that have no task."""

    def handle_report(self, task: Task | None, report_type: int, value: Any, extra: Js) -> None:
        match report_type:
            case messages.PAGE_CALL:
                request = messages.PageCall(*value)
                call = PendingCall(self, request, extra, task, _find_function(request, task))
                self._pending_calls[request.call_id] = call
                callback_queue.queue.append((self._start_call, call, copy_context()))
            case messages.PAGE_CALL_ABANDONED:
                self._undelivered_reply = b""
                if value in self._pending_calls:
                    self._cancel_call(self._pending_calls[value])
            case messages.MAILBOX_REPLACED:
                self._write_to_mailbox(extra.mailbox, self._undelivered_reply)
            case _:
                self._held_callbacks = [*map(callbacks_by_id.get, value)]

    def mark_blocked(self, call: PendingCall) -> bool:
        """Record that `call` may wait for a task of the same pool. Return False if it has ended."""
        if is_pending := self._is_pending(call):
            call.has_submitted = True
            self.engine.scheduler.set_blocked(self._worker, is_blocked=True)
        return is_pending

    def start_close_timers(self) -> None:
        for call in self._pending_calls.values():
            self._start_close_timer(call)

    def close(self) -> None:
        for call in [*self._pending_calls.values()]:
            call.has_submitted = False  # The scheduler has already removed the worker.
            self._cancel_call(call)
        self._mailbox_writer.close()
        self._held_callbacks, self._keepalive, self._undelivered_reply = [], {}, b""

    # Running a call

    def _start_call(self, call: PendingCall) -> None:
        if not self._is_pending(call):
            return
        current_call.set(call)
        try:
            if call.function is None:
                raise LookupError(
                    "This callback was freed when its tasks ended. Keep a reference to it on the page, "
                    "or pass it to the task that calls it."
                )
            packet = unpack(call.request.arguments, call.extra)
            args, kwargs = decode_packet(packet, "the callback's arguments")
            result = call.function(*args, **kwargs)
        except BaseException as error:
            self._send_reply(call, None, error)
            return
        if not isawaitable(result):
            self._send_reply(call, result, None)
            return
        loop, coroutine = asyncio.get_event_loop(), self._await_result(call, result)
        call.asyncio_task = asyncio.Task(coroutine, loop=loop, eager_start=True)
        if not self._is_pending(call):  # The function may have terminated its own worker.
            call.asyncio_task.cancel()
        elif self.engine.is_close_awaited:
            self._start_close_timer(call)

    async def _await_result(self, call: PendingCall, awaitable: Awaitable[object]) -> None:
        try:
            result = await awaitable
        except BaseException as error:
            if not self._is_pending(call):
                raise
            self._send_reply(call, None, error)
        else:
            self._send_reply(call, result, None)

    def _is_pending(self, call: PendingCall) -> bool:
        return call.request.call_id in self._pending_calls

    def _remove_call(self, call: PendingCall) -> None:
        """The contexts of the callback's own tasks may refer to `call` for much longer."""
        del self._pending_calls[call.request.call_id]
        call.task = call.function = call.extra = None
        if call.has_submitted and not any(other.has_submitted for other in self._pending_calls.values()):
            self.engine.scheduler.set_blocked(self._worker, is_blocked=False)
            self.engine.advance_and_schedule(monotonic())

    def _cancel_call(self, call: PendingCall) -> None:
        if call.asyncio_task is not None:
            call.asyncio_task.cancel()
        self._remove_call(call)

    def _start_close_timer(self, call: PendingCall) -> None:
        asyncio.get_event_loop().call_later(CLOSE_TIMEOUT, self._handle_close_timeout, call)

    def _handle_close_timeout(self, call: PendingCall) -> None:
        if self._is_pending(call) and call.asyncio_task is not None:
            call.asyncio_task.cancel()
        message = "The pool closed while the task was waiting for the page. Await the task before close()."
        self._send_reply(call, None, PoolClosed(message))

    # Replying

    def _send_reply(self, call: PendingCall, result: object, error: BaseException | None) -> None:
        if not self._is_pending(call):
            return
        try:
            self._post_reply(call, result, error)
        except Exception as reply_error:
            reply_error.__context__ = None  # It may be `error`, which could not be sent.
            self._post_reply(call, None, reply_error)
        self._remove_call(call)

    def _post_reply(self, call: PendingCall, result: object, error: BaseException | None) -> None:
        request, packer = call.request, _ReplyPacker(has_mailbox=call.request.has_mailbox)
        if error is not None:
            reply = messages.PageReply(request.call_id, None, pack_error(error, packer.pack), packer.entries)
        else:
            if request.callback_id == messages.INPUT_CALLBACK_ID and result is not None:
                result = _validate_line(result)
            packed = packer.pack(self.engine.encoder.encode_value(result, "the callback's result"))
            reply = messages.PageReply(request.call_id, packed, None, packer.entries)
        if packer.keepalive:
            self._keep_alive(call.task, packer.keepalive)
        if request.has_mailbox:
            self._write_to_mailbox(call.extra.mailbox, marshal.dumps(tuple(reply)))
        else:
            envelope.send_control_message(self._post_control, reply, packer.attachments)

    def _keep_alive(self, task: Task | None, values: dict[int, object]) -> None:
        if task is None or task.payload is None:
            self._keepalive |= values
        elif task.payload.reply_keepalive is None:
            task.payload.reply_keepalive = values
        else:
            task.payload.reply_keepalive |= values

    def _write_to_mailbox(self, address: Js, data: bytes) -> None:
        self._undelivered_reply = b"" if self._mailbox_writer.write(address, data) else data


class _ReplyPacker:
    """Packs a reply with its shared values, because a blocked worker reads no request that has them."""

    def __init__(self, *, has_mailbox: bool) -> None:
        self._has_mailbox = has_mailbox
        self._definitions = set[Definition]()
        self.attachments = Attachments()
        self.entries: list[messages.Encoded[messages.DefinitionEntry]] = []
        self.keepalive: dict[int, object] = {}

    def pack(self, packet: Packet, *, move: bool = True) -> Packed:
        for value in packet.keepalive_refs:
            self.keepalive[id(value)] = value
        for definition in packet.dependencies:
            if definition not in self._definitions:
                self._definitions.add(definition)
                packed = self.pack(definition.packet, move=False)
                self.entries.append(tuple(messages.DefinitionEntry(definition.id, packed, is_shared=True)))
        if not self._has_mailbox:
            packet.copy_buffers()
            return self.attachments.pack(packet, move=move)
        if packet.objects:
            raise SerializationError(
                "The callback's result contains a JavaScript value, which cannot reach a blocked task "
                "without JSPI. Convert it with to_py(), or use 'await callback.call_async(...)'."
            )
        return packet.data or (
            b"".join(packet.buffer_views) if packet.array is None else packet.array.to_bytes()
        )


def _find_function(request: messages.PageCall, task: Task | None) -> Callable[..., Any] | None:
    if request.callback_id == messages.INPUT_CALLBACK_ID:
        return None if task is None else task.payload.on_input
    callback = callbacks_by_id.get(request.callback_id)
    return None if callback is None else callback._function


def _validate_line(line: object) -> str:
    if not isinstance(line, str):
        raise TypeError(f"on_input must return a str or None, not {type(line).__name__}.")
    return str(line)
