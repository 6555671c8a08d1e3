"""Decodes the values that a worker sends."""

from typing import Any

from offmain._errors import SerializationError
from offmain._serialization.packet import Packet


def create_decoding_error(description: str, cause: BaseException) -> SerializationError:
    error = SerializationError(f"The page could not deserialize {description}: {cause!r}")
    error.__cause__ = cause
    return error


def decode_packet(packet: Packet, description: str) -> Any:
    """Return the value in `packet`, or raise a `SerializationError` that names it by `description`."""
    try:
        return packet.load()
    except (Exception, SystemExit) as error:
        raise create_decoding_error(description, error) from error
