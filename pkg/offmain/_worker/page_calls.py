"""The worker's end of calls to the page: callbacks and `on_input`."""

import asyncio
import marshal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any, override

from offmain._errors import SerializationError
from offmain._platform.ffi import Js
from offmain._platform.interrupt_flags import InterruptMechanism
from offmain._platform.mailboxes import Mailbox, MailboxTooSmallError, open_mailbox
from offmain._protocol import messages
from offmain._protocol.remote_errors import decode_error
from offmain._serialization.callbacks import Callback
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.packet import load, unpack

from .cancellation.interrupter import Interrupter
from .effects import EffectMonitor
from .outbox import Outbox
from .reporter import IntermediateReporter
from .task_context import TaskContext, get_active_task

MIN_WAIT_SLICE = 0.004
MAX_WAIT_SLICE = 0.1
WAIT_SLICE_RATIO = 0.125
"""A blocked task checks for its cancellation after this share of the time that it has waited."""

CANNOT_BLOCK_MESSAGE = (
    "The task cannot block for the page's reply: JSPI is not available, the page is not cross-origin "
    "isolated, and its Content Security Policy refuses blob URLs. Allow 'connect-src blob:', or use "
    "'await callback.call_async(...)' in an async task."
)


@dataclass(slots=True)
class _PendingCall:
    call_id: int
    future: asyncio.Future[None] | None = None
    """Completed with the reply, unless the caller blocks."""
    reply: messages.PageReply | None = None
    extra: Js = None


class PageCaller:
    def __init__(
        self,
        outbox: Outbox,
        reporter: IntermediateReporter,
        effects: EffectMonitor,
        interrupter: Interrupter,
        allowed_mechanisms: Sequence[InterruptMechanism],
    ) -> None:
        self._outbox = outbox
        self._reporter = reporter
        self._effects = effects
        self._interrupter = interrupter
        self._suspender = interrupter.suspender
        self._allowed_mechanisms = allowed_mechanisms
        self._call_ids = count(1)
        self._pending_calls: dict[int, _PendingCall] = {}

    def install(self) -> None:
        Callback._create_proxy = lambda callback_id, name: _CallbackProxy(self, callback_id, name)

    def call(self, callback_id: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Block until the page replies. Like an `await`, this raises the task's cancellation."""
        if (task := get_active_task()) is not None:
            if callback_id == messages.INPUT_CALLBACK_ID:
                self._interrupter.repeat_cancellation(task)  # Nobody expects a cancelled task's prompt.
            self._interrupter.checkpoint(task, repeat=True, protect_state=True)
        can_suspend = "jspi" in self._allowed_mechanisms and self._suspender.can_suspend()
        mailbox = None if can_suspend else open_mailbox(self._allowed_mechanisms)
        if mailbox is None and not can_suspend:
            raise RuntimeError(CANNOT_BLOCK_MESSAGE)
        try:
            with self._send_call(task, callback_id, (args, kwargs), mailbox) as call:
                start_time = monotonic()
                while not self._wait_for_reply(call, mailbox, monotonic() - start_time):
                    if task is not None:
                        self._interrupter.checkpoint(task, repeat=True, protect_state=True)
        finally:
            if mailbox is not None:
                mailbox.close()
        return _load_reply(call)

    async def call_async(self, callback_id: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._send_call(get_active_task(), callback_id, (args, kwargs), None) as call:
            call.future = asyncio.get_running_loop().create_future()
            await call.future
        return _load_reply(call)

    def handle_reply(self, reply: messages.PageReply, extra: Js) -> None:
        if (call := self._pending_calls.get(reply.call_id)) is not None:
            call.reply, call.extra = reply, extra
            if call.future is not None and not call.future.done():
                call.future.set_result(None)

    @contextmanager
    def _send_call(
        self, task: TaskContext | None, callback_id: int, arguments: object, mailbox: Mailbox | None
    ) -> Iterator[_PendingCall]:
        """Send a call, and tell the page if the block ends without its reply."""
        outbox, call = self._outbox, _PendingCall(next(self._call_ids))
        packet = outbox.encoder.encode_value(arguments, "the callback's arguments")
        if self._effects.listeners:
            self._effects.notify_listeners()
        packed = outbox.pack(packet)
        if mailbox is not None:
            outbox.attach("mailbox", mailbox.address)
        page_call = messages.PageCall(call.call_id, callback_id, packed, has_mailbox=mailbox is not None)
        self._reporter.report_page_call(task, tuple(page_call))
        self._pending_calls[call.call_id] = call
        try:
            yield call
        finally:
            del self._pending_calls[call.call_id]
            if call.reply is None:
                outbox.buffer((0, messages.PAGE_CALL_ABANDONED, 0.0, call.call_id))
                outbox.flush()

    def _wait_for_reply(self, call: _PendingCall, mailbox: Mailbox | None, wait_time: float) -> bool:
        """Block for one slice, and return True if the reply has arrived."""
        timeout = min(max(wait_time * WAIT_SLICE_RATIO, MIN_WAIT_SLICE), MAX_WAIT_SLICE)
        if mailbox is None:
            if call.reply is None:  # A poll for the cancellation may have received it.
                self._suspender.wait(timeout)
            return call.reply is not None
        try:
            if (data := mailbox.receive(timeout)) is not None:
                call.reply = messages.PageReply(*marshal.loads(data))
        except MailboxTooSmallError:
            self._outbox.attach("mailbox", mailbox.address)
            self._outbox.add((0, messages.MAILBOX_REPLACED, 0.0, call.call_id), may_buffer=False)
        return call.reply is not None


def _load_reply(call: _PendingCall) -> Any:
    reply, extra = call.reply, call.extra
    assert reply is not None
    with ExitStack() as stack:
        for entry in (messages.DefinitionEntry(*fields) for fields in reply.definitions):
            if entry.definition_id not in definition_store:
                definition_store.add(entry.definition_id, unpack(entry.packed, extra))
                stack.callback(definition_store.remove, entry.definition_id)
        if reply.error is not None:
            raise decode_error(reply.error, extra)
        try:
            return load(reply.result or b"", extra, False)
        except (Exception, SystemExit) as error:
            message = f"The worker could not rebuild the callback's result: {error!r}"
            raise SerializationError(message) from error


class _CallbackProxy(Callback[..., Any]):
    """A page's `Callback`, as it arrives in a worker."""

    __slots__ = ("_caller",)

    def __init__(self, caller: PageCaller, callback_id: int, name: str) -> None:
        self._caller = caller
        self._register(callback_id, name)

    @override
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._caller.call(self._id, args, kwargs)

    @override
    async def call_async(self, /, *args: Any, **kwargs: Any) -> Any:
        return await self._caller.call_async(self._id, args, kwargs)
