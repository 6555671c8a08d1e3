"""Creates shared values, from a value on the page or from a task's result."""

from typing import Any

from offmain._protocol.messages import ShareReply
from offmain._runtime.engine import Engine
from offmain._scheduler import Task
from offmain._serialization.handles import Forwarded, Shared
from offmain._serialization.identity import get_by_token
from offmain._serialization.packet import Definition, unpack


def share_value(engine: Engine, value: object) -> Shared[Any]:
    packet = engine.encoder.encode_value(value, "the shared value", freeze_arrays=True)
    definition = Definition(packet, is_shared=True)
    engine.add_shared_definition(definition)
    return Shared(definition)


def decode_shared_result(engine: Engine, _task: Task, reply: Any) -> Shared[Any]:
    """The `Decoder` of a SHARE request. It forwards the bytes, with the page's version of their classes."""
    value, extra = reply
    packed, tokens = ShareReply(*value)
    return share_value(engine, Forwarded(unpack(packed, extra), [*map(get_by_token, tokens)]))
