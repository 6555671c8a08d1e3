"""A serialized value, and its representation in a message."""

import io
import marshal
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import IO, Any

from offmain._platform import values
from offmain._platform.ffi import Js
from offmain._platform.spare_buffer import allocate_array, recycle_array

from .builtin_types import CONTAINER_TYPES, NUMBER_OR_NONE_TYPES, TEXT_TYPES

MAX_VALUE_COUNT = 48
"""For more values than this, setting up a pickler costs less than checking them one by one."""
MAX_NUMBER_COUNT = 1024
"""The same, for a list or tuple that holds only numbers, which one call checks."""
INLINE_BYTES = 512 * 1024
"""Up to this size, copying a pickle into the envelope's body is faster than attaching it."""
PICKLE_MARK = pickle.PROTO[0]
"""The first byte of every pickle. No marshalled value starts with it."""

type Packed = bytes | tuple[bytes, int, int]
"""An inline packet's `data`, or else `data` and the start and end indices of the packet's attachments."""
type InlineResult = list[Any]
"""A result in a list. Like an `InlineCall`, it is marshalled only as a part of an envelope's body."""
type InlineCall = list[Any] | str
"""A call's callee, args, kwargs and stream numbers, or the only argument of the definition's first root."""

UNENCODED_TYPES = NUMBER_OR_NONE_TYPES | {bytes}
"""These have no identity that the envelope would lose. A `str` has one if it is interned."""

_are_real_numbers = frozenset({int, float}).issuperset
_definition_ids = count(1)
_attachment_stack: list[Sequence[Js]] = []


class Packet[Data = bytes]:
    """A serialized value. Most packets have only `data`, so the other fields default to class attributes."""

    is_inline = True
    """True if `data` is the whole value, so that the packet needs no attachments."""
    array: Js | None = None
    """A large pickle, kept outside Python's heap, which never shrinks."""
    buffer_views: Sequence[memoryview] = ()
    """A large pickle until `copy_buffers`, as views of the caller's buffers."""
    objects: Sequence[Js] = ()
    transfer_indices: Sequence[int] = ()
    """The indices in `objects` of the values that were passed to `transfer`."""
    dependencies: Sequence[Definition] = ()
    keepalive_refs: Sequence[object] = ()
    """The functions and classes that the pickle refers to, which must outlive the packet."""
    is_transferred = False
    """True once its attachments were transferred to another thread, so that it cannot be sent again."""

    def __init__(self, data: Data, size: int) -> None:
        self.data = data
        """The pickled or marshalled value. It is empty if the pickle is larger than INLINE_BYTES."""
        self.size = size

    def copy_buffers(self: Packet[Any]) -> None:
        """Copy the caller's buffers and detach its transferables. Call this once the task is admitted."""
        if self.buffer_views:
            self.array = values.copy_into(allocate_array(sum(map(len, self.buffer_views))), self.buffer_views)
            self.buffer_views = ()
        if self.transfer_indices:
            objects = list(self.objects)
            originals = [objects[index] for index in self.transfer_indices]
            try:
                transferred = values.transfer_values(originals, map(values.get_storage, originals))
            except ValueError as error:
                # The task is already admitted, so the error is deferred until the packet is loaded.
                self.data, self.is_inline = pickle.dumps(_DeferredError(error)), True
                self.array, self.objects, self.transfer_indices = None, (), ()
                return
            for index, value in zip(self.transfer_indices, transferred, strict=True):
                objects[index] = value
            self.objects = objects

    def recycle(self) -> None:
        """Release the buffer for reuse. The packet must not be loaded or sent afterwards."""
        if self.array is not None:
            recycle_array(self.array)

    def load(self: Packet, *, copy_objects: bool = False) -> Any:
        if self.is_inline:
            return load(self.data, None, False)
        with self.open(copy_objects=copy_objects) as unpickler:
            return unpickler.load()

    @contextmanager
    def open(
        self: Packet,
        *,
        copy_objects: bool = False,
        create_unpickler: Callable[[IO[bytes]], pickle.Unpickler] = pickle.Unpickler,
    ) -> Iterator[pickle.Unpickler]:
        """Yield an unpickler, from which the packet's pickles can be loaded in order."""
        _attachment_stack.append([*map(values.clone, self.objects)] if copy_objects else self.objects)
        try:
            if self.array is None:
                yield create_unpickler(io.BytesIO(self.data))
            else:
                # The unpickler reads large bytes and arrays directly into their own buffers.
                reader = values.RangeReader(self.array.length, self.array.subarray)
                yield create_unpickler(io.BufferedReader(reader))
        finally:
            _attachment_stack.pop()


class _DeferredError:
    """Raises ValueError when it is unpickled."""

    def __init__(self, error: Exception) -> None:
        self._message = str(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return _raise_value_error, (self._message,)


def _raise_value_error(message: str) -> None:
    raise ValueError(message)


class ExtendedPacket(Packet):
    """A packet with optional fields. A separate class keeps `Packet` attribute access specialized."""

    def __init__(self, data: bytes, size: int, array: Js | None = None, objects: Sequence[Js] = ()) -> None:
        super().__init__(data, size)
        self.array, self.objects = array, objects
        self.is_inline = bool(data) and not objects


def load_forwarded(_classes: list[Any], data: bytes, array: Js | None, objects: list[Js]) -> object:
    """Load a packet that was embedded in another pickle. Unpickling `_classes` has defined its classes."""
    return ExtendedPacket(data, 0, array, objects).load()


def get_attached_object(index: int) -> Js:
    return _attachment_stack[-1][index]


class Definition:
    """A call's code and global state, a shared value, or a part of an argument. A worker gets it once."""

    argument_part: tuple[int, int] | None = None
    """For a part, the id of the argument's first part, and its own index."""

    def __init__(self, packet: Packet, *, is_shared: bool = False, is_single_use: bool = False) -> None:
        packet.copy_buffers()
        self.id = next(_definition_ids)
        self.packet = packet
        self.is_shared = is_shared
        self.is_single_use = is_single_use


class Attachments:
    """The JavaScript values that are posted along with an envelope's body."""

    __slots__ = ("named", "transfer", "values")

    def __init__(self) -> None:
        self.values: list[Js] = []
        self.named: dict[str, object] = {}
        self.transfer: dict[int, Js] = {}

    def is_empty(self) -> bool:
        return not (self.values or self.named)

    def pack(self, packet: Packet, *, move: bool) -> Packed:
        """With `move`, the packet's buffers are transferred instead of being cloned."""
        if packet.is_inline:
            return packet.data
        start = len(self.values)
        attached = packet.objects if packet.array is None else [*packet.objects, packet.array]
        self.values += attached
        if move:
            storages = [storage for storage in map(values.get_storage, packet.objects) if storage is not None]
            storages += () if packet.array is None else (packet.array.buffer,)
            self.transfer |= {storage.js_id: storage for storage in storages}
            packet.is_transferred = bool(storages)
        return packet.data, start, len(self.values)


def fits_marshal_fast_path(values: list[Any]) -> bool:
    """Return True if `values` are a few numbers and strings, possibly in built-in containers.

    The elements of each container are appended to `values`, unless they are many numbers.
    """
    text_length = 0
    for value in values:
        if (value_type := type(value)) in NUMBER_OR_NONE_TYPES:
            continue
        if value_type in TEXT_TYPES:
            text_length += len(value)
        elif value_type not in CONTAINER_TYPES:
            return False
        elif len(values) + len(value) <= MAX_VALUE_COUNT:
            values += value
            if value_type is dict:
                values += value.values()
        elif value_type is dict or len(value) > MAX_NUMBER_COUNT or not _are_real_numbers(map(type, value)):
            return False
    return text_length <= INLINE_BYTES


def load(packed: Packed | InlineResult, extra: Js, copy_objects: bool) -> Any:
    """Without `copy_objects`, this consumes the attachments of `packed`, which cannot be loaded again."""
    if isinstance(packed, list):
        return packed[0]
    if type(packed) is not bytes:
        value = (packet := unpack(packed, extra)).load(copy_objects=copy_objects)
        if not copy_objects:
            packet.recycle()
        return value
    return pickle.loads(packed) if packed[0] == PICKLE_MARK else marshal.loads(packed)


def unpack(packed: Packed, extra: Js) -> Packet:
    if isinstance(packed, bytes):
        return Packet(packed, len(packed))
    data, start, end = packed
    objects = list(extra.attachments.slice(start, end))
    if data:
        return ExtendedPacket(data, len(data), None, objects)
    array = objects.pop()
    return ExtendedPacket(data, array.length, array, objects)
