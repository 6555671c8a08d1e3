"""Decodes the parts of `parts.py` as they arrive."""

import pickle
from collections.abc import Buffer
from contextlib import AbstractContextManager
from typing import IO, Any

from .deferred_collection import defer_collection, full_collector
from .packet import Packet


class _SwitchableFile:
    """Lets one unpickler, and so one memo, read from a different file for each part."""

    file: Any

    def read(self, size: int, /) -> bytes:
        return self.file.read(size)  # type: ignore[no-any-return]

    def readinto(self, buffer: Buffer, /) -> int:
        return self.file.readinto(buffer)  # type: ignore[no-any-return]

    def readline(self) -> bytes:
        return self.file.readline()  # type: ignore[no-any-return]


class PartDecoder:
    """Parts must be added in order. An exception from decoding one is raised when the value is read."""

    def __init__(self) -> None:
        full_collector.collect_if_due()
        self._input = _SwitchableFile()
        self._unpickler = pickle.Unpickler(self._input)
        self._container: Any = None
        self._value: Any = None
        self._error: BaseException | None = None
        self.part_count = 0

    def add_part(self, packet: Packet, *, is_last: bool) -> None:
        self.part_count += 1
        if self._error is not None:
            return
        try:
            with self.open(packet) as unpickler, defer_collection():
                part = unpickler.load()
            if is_last:
                self._value = part
            elif self._container is None:
                self._container = part
            elif type(part) is dict:
                self._container.update(part)
            else:
                self._container += part
        except (Exception, SystemExit) as error:
            self._error = error

    def open(self, packet: Packet) -> AbstractContextManager[pickle.Unpickler]:
        """Like `packet.open`, for a packet that refers to the objects of the parts."""
        self._raise_error()
        return packet.open(create_unpickler=self._switch_file)

    def get_value(self) -> Any:
        """Return the value of the last part."""
        self._raise_error()
        return self._value

    def _raise_error(self) -> None:
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None  # Its traceback refers to this decoder.

    def _switch_file(self, file: IO[bytes]) -> pickle.Unpickler:
        self._input.file = file
        return self._unpickler


class ArgumentPartStore:
    """The parts of large arguments that a worker has received, by the id of each argument's first part."""

    def __init__(self) -> None:
        self._packets: dict[int, dict[int, Packet]] = {}
        self._decoders: dict[int, PartDecoder] = {}

    def __len__(self) -> int:
        return len(self._packets)

    def add(self, argument_id: int, index: int, packet: Packet) -> None:
        self._packets.setdefault(argument_id, {})[index] = packet

    def remove(self, argument_id: int) -> None:
        self._packets.pop(argument_id, None)
        self._decoders.pop(argument_id, None)

    def decode(self, argument_id: int) -> None:
        """Decode the parts that have arrived since the last call."""
        if (decoder := self._decoders.get(argument_id)) is None:
            decoder = self._decoders[argument_id] = PartDecoder()
        while (packet := self._packets[argument_id].get(decoder.part_count)) is not None:
            decoder.add_part(packet, is_last=False)

    def take_decoder(self, argument_id: int) -> PartDecoder:
        """The packets stay until they are removed, because the task may run again."""
        self.decode(argument_id)
        return self._decoders.pop(argument_id)


argument_parts = ArgumentPartStore()
