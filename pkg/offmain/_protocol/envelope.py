"""Posts and decodes envelopes.

An envelope is `{protocol, direction, generation, body, extra}`. JavaScript posts it and validates the
first three fields. `body` is a marshalled message of `messages.py`, and `extra` holds the JavaScript
values that are attached to it.
"""

import marshal
from typing import Any

from offmain._platform.ffi import Js, bridge, js_object
from offmain._platform.spare_buffer import allocate_array, recycle_array
from offmain._serialization.packet import Attachments

from .messages import ControlMessage, encode_control_message

MAX_STRING_BODY_SIZE = 1023
"""Posting a short body as a string instead of a buffer saves a third of a round trip."""
MIN_RECYCLED_BODY_SIZE = 48 * 1024
"""From this size, reusing a buffer is faster than allocating one."""
MARSHAL_VERSION = 2
"""The last version that keeps no table of the objects that it has written."""


def send(post: Js, body: Any, attachments: Attachments | None = None) -> None:
    """Marshal `body` and pass it to `post`, a JavaScript envelope sender."""
    data = marshal.dumps(body, MARSHAL_VERSION)
    if len(data) <= MAX_STRING_BODY_SIZE:
        js_body = data.decode("latin-1")
    elif len(data) < MIN_RECYCLED_BODY_SIZE:
        js_body = bridge.to_js(data)
    else:
        (js_body := allocate_array(len(data))).assign(data)
    if attachments is None or attachments.is_empty():
        post(js_body)
    else:
        extra = js_object(attachments=attachments.values, **attachments.named)
        post(js_body, extra, bridge.to_js([*attachments.transfer.values()]))


def send_control_message(post: Js, message: ControlMessage, attachments: Attachments | None = None) -> None:
    send(post, encode_control_message(message), attachments)


def read(body: Js) -> Any:
    """Decode and consume `body`. Return `None` if it is malformed or does not fit in memory."""
    try:
        if type(body) is str:
            return marshal.loads(body.encode("latin-1"))
        if len(data := body.to_bytes()) >= MIN_RECYCLED_BODY_SIZE:
            recycle_array(body)
        return marshal.loads(data)
    except EOFError, MemoryError, TypeError, ValueError, bridge.JsException:
        return None
