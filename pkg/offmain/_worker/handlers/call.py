"""Loads a call, invokes it, awaits its result and encodes that. Subclasses replace the last step."""

from collections.abc import Awaitable, Callable
from typing import Any, override

from offmain._errors import SerializationError
from offmain._protocol import messages
from offmain._serialization.builtin_types import CONTAINER_TYPES
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.identity import get_received_token
from offmain._serialization.packet import INLINE_BYTES, UNENCODED_TYPES, load
from offmain._serialization.parts import encode_parts, find_large_container
from offmain._serialization.pickler import Pickler
from offmain._worker.invocation import await_result, invoke
from offmain._worker.outbox import Outbox
from offmain._worker.task_context import TaskContext

type Outcome = tuple[messages.ReportType, messages.ReportValue]
type Handler = Callable[[TaskContext], Outcome | Awaitable[Outcome]]
"""A handler returns an awaitable only if it has to await, because an `asyncio.Task` is expensive."""


def create_load_error(cause: BaseException) -> SerializationError:
    message = f"The worker could not rebuild the function or its arguments: {cause!r}"
    if isinstance(cause, ModuleNotFoundError):
        message += f". Install {cause.name!r} on the page, or name its package in Pool(packages=[...])."
    error = SerializationError(message)
    error.__cause__ = cause
    return error


class Actor:
    """The object whose method a call names when its callee is a string."""

    def __init__(self) -> None:
        self.value: object = None
        self.on_task_end: Callable[[], object] = lambda: None


class CallHandler:
    def __init__(self, outbox: Outbox, actor: Actor) -> None:
        self._outbox = outbox
        self._actor = actor
        self._definitions = definition_store

    def start(self, task: TaskContext) -> Outcome | Awaitable[Outcome]:
        try:
            instance = task.instance = self._definitions.acquire(task.definition_id)
            callee, args, kwargs = instance.load_call(task.payload or b"", task.extra)
            if (saved_state := task.options.saved_state) is not None:
                task.saved_state = load(saved_state, task.extra, False)
        except (Exception, SystemExit) as error:
            raise create_load_error(error) from error
        if type(callee) is str:
            task.add_end_callback(self._actor.on_task_end)
            callee = getattr(self._actor.value, callee)
        result = invoke(callee, args, kwargs)
        if hasattr(type(result), "__await__"):
            return self._await_and_finish(task, result)
        return self._finish(task, result)

    async def _await_and_finish(self, task: TaskContext, result: Awaitable[Any]) -> Outcome:
        outcome = self._finish(task, await await_result(result))
        return outcome if isinstance(outcome, tuple) else await outcome

    def _finish(self, task: TaskContext, result: Any) -> Outcome | Awaitable[Outcome]:
        if task.cancel_reason is not None:
            return messages.RETURNED, None  # The page discards the result of a cancelled task.
        if type(result) in UNENCODED_TYPES and result.__sizeof__() <= INLINE_BYTES:
            return messages.RETURNED, [result]
        if type(result) in CONTAINER_TYPES and self._send_in_parts(task, result):
            return messages.RETURNED, None
        outbox = self._outbox
        return messages.RETURNED, outbox.pack(outbox.encoder.encode_value(result, "the result"))

    def _send_in_parts(self, task: TaskContext, result: Any) -> bool:
        """Return False if `result` must be encoded whole: it is small, or its error needs a diagnosis."""
        if not task.options.allows_result_parts or (container := find_large_container(result)) is None:
            return False
        # Small parts are buffered until the outbox's journal is full, so a short result is one message.
        outbox, pickler = self._outbox, Pickler(is_reply=True)
        try:
            for index, (packet, is_last) in enumerate(encode_parts(pickler, result, container)):
                part = messages.ResultPart(outbox.pack(packet), index == 0, is_last)
                outbox.add((task.assignment_id, messages.RESULT_PART, 0.0, tuple(part)), may_buffer=True)
        except Exception, SystemExit:
            return False
        task.results = [result, pickler]  # Freeing these takes milliseconds, so it follows the reply.
        return True


class ShareHandler(CallHandler):
    """Encodes the result so that the page can forward it to workers without decoding it."""

    @override
    def _finish(self, task: TaskContext, result: Any) -> Outcome:
        packet = self._outbox.encoder.encode_value(result, "the result", freeze_arrays=True)
        tokens = [*filter(None, map(get_received_token, packet.keepalive_refs))]
        return messages.RETURNED, tuple(messages.ShareReply(self._outbox.pack(packet), tokens))
