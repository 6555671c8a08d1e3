"""Decoding a shared value on the page, although it was encoded for a worker."""

import pickle
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import IO, Any, override

from . import identity
from .definitions.store import get_shared_value
from .overlay import AttributeWriter
from .packet import PICKLE_MARK, ExtendedPacket, Packet, load_forwarded
from .read_only import freeze_array


def load_shared_value(packet: Packet) -> Any:
    """Return a writable copy of the value in `packet`, which refers to the page's own classes."""
    if packet.data and packet.data[0] != PICKLE_MARK:
        return packet.load()
    nested_packets = {definition.id: definition.packet for definition in packet.dependencies}
    load_nested = cache(lambda definition_id: load_shared_value(nested_packets[definition_id]))
    replacements: dict[int, Callable[..., Any]] = {
        id(freeze_array): lambda array: array,
        id(AttributeWriter): _create_attribute_writer,
        id(load_forwarded): lambda _classes, data, *attached: load_shared_value(
            ExtendedPacket(data, 0, *attached)
        ),
        id(get_shared_value): lambda definition_id, *_code_objects: load_nested(definition_id),
    }
    with packet.open(copy_objects=True, create_unpickler=partial(_Unpickler, replacements)) as unpickler:
        return unpickler.load()


def _create_attribute_writer(target: Any, *names: Iterable[str]) -> Callable[[Any, Any], None]:
    """The page's classes and enum members must not revert to the attributes that they had when shared."""
    cls = target if isinstance(target, type) else type(target)
    return (lambda *_: None) if identity.get_received_token(cls) is None else AttributeWriter(target, *names)


class _Unpickler(pickle.Unpickler):
    """Substitutes globals that the pickle refers to. `replacements` is keyed by their ids."""

    def __init__(self, replacements: dict[int, Callable[..., Any]], file: IO[bytes]) -> None:
        super().__init__(file)
        self._replacements = replacements

    @override
    def find_class(self, module_name: str, name: str, /) -> Any:
        value = super().find_class(module_name, name)
        return self._replacements.get(id(value), value)
