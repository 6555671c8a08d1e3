"""Converts between an exception and a `RemoteError`, at either end."""

from collections.abc import Callable

from offmain._platform.ffi import Js
from offmain._serialization import remote_error
from offmain._serialization.packet import Packed, Packet, unpack

from .messages import Encoded, RemoteError


def pack_error(
    error: BaseException, pack: Callable[[Packet], Packed], traceback_text: str | None = None
) -> Encoded[RemoteError]:
    packet, summary = remote_error.encode_error(error), remote_error.create_summary(error)
    packed = None if packet is None else pack(packet)
    return tuple(RemoteError(packed, tuple(summary), summary.retryable, traceback_text))


def decode_error(value: Encoded[RemoteError], extra: Js) -> BaseException:
    """Return the exception, or a `TaskFailed` that describes it if it cannot be rebuilt."""
    fields = RemoteError(*value)
    packet = None if fields.exception is None else unpack(fields.exception, extra)
    error = remote_error.decode_error(packet, fields.summary)
    if fields.traceback_text is not None:
        vars(error)["formatted_traceback"] = fields.traceback_text
    return error
