"""Runs the JavaScript functions that tasks call: callbacks among their arguments, and `onInput`."""

from collections.abc import Callable
from typing import Any

from offmain._platform.ffi import Js, bridge
from offmain._runtime.engine import Engine
from offmain._runtime.page_calls import PendingCall, current_call
from offmain._serialization.callbacks import Callback
from offmain._serialization.handles import OwnedJsValue

from .buffers import decode_attachment
from .callback_proxy import JsCallback
from .json_codec import Encoded

_pending_calls: list[PendingCall | None] = []


def create_callback(function: Js, receive_result: Callable[[Js], Encoded]) -> JsCallback:
    """`function` is a result of `wrapCallback` in `web/api/json-codec.js`."""

    async def call_javascript(arguments: Encoded) -> Encoded:
        result = await call_page_function(function, bridge.to_js(arguments))
        return copy_attachments_to_python(receive_result(result))  # Without JSPI, a reply is only bytes.

    return JsCallback(Callback(call_javascript))


def copy_attachments_to_python(encoded: Encoded) -> Encoded:
    """Replace the text and buffers in a received `Encoded` with Python's equivalents."""
    if type(encoded) is not tuple:
        return encoded
    return tuple(map(_copy_attachment, encoded))


def _copy_attachment(attachment: Any) -> object:
    if type(attachment) is not OwnedJsValue:
        return decode_attachment(attachment)
    return str(attachment.value) if attachment.extra_size else decode_attachment(attachment.value)


async def call_page_function(function: Js, argument: object) -> Any:
    """Await an async JavaScript function on behalf of the task whose call is `current_call`."""
    _pending_calls.append(call := current_call.get())
    try:
        return await function(argument)
    finally:
        _pending_calls.remove(call)


def find_waiting_calls(engine: Engine) -> list[PendingCall]:
    """Return the calls from workers of `engine` that may be waiting for a task that JavaScript submits now.

    After its first `await`, a JavaScript callback has lost `current_call`, so this is a guess. A wrong guess
    starts an extra worker, which must not happen in a pool that is limited to one interpreter.
    """
    has_several_workers = engine.scheduler.limits.workers + engine.scheduler.limits.reserved > 1
    return [
        call
        for call in _pending_calls
        if call is not None and call.server.engine is engine and (has_several_workers or call.has_submitted)
    ]
