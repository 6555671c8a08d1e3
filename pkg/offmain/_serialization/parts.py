"""Serializes a value in parts, so that the receiver decodes one part while the sender encodes the next.

The parts are consecutive pickles that share a memo, so references between them are preserved. The value's
first large list or dict is entry 0 of that memo. The first part creates it empty, each following part holds
a slice of its items, and the last part is the whole value, in which it is only a reference.
"""

import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from .builtin_types import CONTAINER_TYPES
from .packet import MAX_VALUE_COUNT, Definition, Packet, fits_marshal_fast_path
from .pickler import PROTOCOL, Pickler, reject_value

MIN_ITEM_COUNT = 2048
"""A list or dict with fewer items is not split."""
INITIAL_SLICE_LENGTH = 512
TARGET_PART_BYTES = 160 * 1024
MIN_MESSAGE_BYTES = 64 * 1024
"""Fewer bytes of an argument than this wait for the next part, or for the task's own message."""
MAX_SEARCH_DEPTH = 3

type Container = list[Any] | dict[Any, Any]
type PartSender = Callable[[list[Definition]], None]


def find_large_container(value: Any, depth: int = 0) -> Container | None:
    """Return the first large list or dict in `value`, if only small plain values precede it.

    An object before it would be unpickled later than usual, which can break a cycle of hashed objects.
    """
    if (value_type := type(value)) not in CONTAINER_TYPES:
        return None
    if len(value) >= MIN_ITEM_COUNT and value_type is not tuple:
        return value  # type: ignore[no-any-return]
    if len(value) > MAX_VALUE_COUNT or depth == MAX_SEARCH_DEPTH:
        return None
    for child in value.items() if value_type is dict else value:
        if not fits_marshal_fast_path([child]):
            return find_large_container(child, depth + (value_type is not dict))
    return None


def encode_items(pickler: Pickler, container: Container) -> Iterator[Packet]:
    """Yield each part but the last, which `pickler` writes next. Its memo must be empty."""
    empty_pickle = pickle.dumps(type(container)(), PROTOCOL)
    yield Packet(empty_pickle, len(empty_pickle))
    pickler.memo = {id(container): (0, container)}
    items, length = iter(container.items() if type(container) is dict else container), INITIAL_SLICE_LENGTH
    while item_slice := type(container)(islice(items, length)):
        pickler.write_value(item_slice)
        yield (packet := pickler.take_packet())
        length = max(1, min(64 * length, length * TARGET_PART_BYTES // packet.size))


def encode_parts(pickler: Pickler, value: object, container: Container) -> Iterator[tuple[Packet, bool]]:
    """Yield each part of `value` and whether it is the last. Pass a new pickler."""
    for packet in encode_items(pickler, container):
        yield packet, False
    pickler.write_value(value)
    yield pickler.take_packet(), True


def send_argument_parts(pickler: Pickler, container: Container, send: PartSender) -> list[Definition]:
    """Pass the parts of `container` to `send` as they are encoded, and return them.

    A worker decodes them before it has the call's definition. So if `container` holds anything but built-in
    data, this resets `pickler` and returns no parts.
    """
    parts, unsent_size, sent_count = list[Definition](), 0, 0
    pickler.reducer_override = reject_value  # type: ignore[method-assign, assignment]
    try:
        for packet in encode_items(pickler, container):
            parts.append(part := Definition(packet))
            part.argument_part = parts[0].id, len(parts) - 1
            if (unsent_size := unsent_size + packet.size) >= MIN_MESSAGE_BYTES:
                send(parts[sent_count:])
                unsent_size, sent_count = 0, len(parts)
    except pickle.PicklingError, RecursionError:
        pickler.reset()
        return []
    finally:
        del pickler.reducer_override
    return parts
