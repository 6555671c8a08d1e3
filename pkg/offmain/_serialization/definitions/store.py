"""The definitions and shared values that a worker has received."""

from collections.abc import Callable
from typing import Any

from ..overlay import Overlay, mark_external, overlays
from ..packet import Packet
from ..read_only import make_read_only
from ..worker_settings import worker_settings
from .initializer_globals import initializer_globals
from .instance import DefinitionInstance


class DefinitionStore:
    def __init__(self) -> None:
        self._settings = worker_settings
        self._packets: dict[int, Packet] = {}
        self._instances: dict[int, DefinitionInstance] = {}
        self._shared_values: dict[int, Any] = {}
        self.on_shared_objects: Callable[[int, list[Any]], None] = lambda _definition_id, _objects: None
        """Receives the possibly mutable objects of each shared value, and an empty list on its removal."""

    def __len__(self) -> int:
        return len(self._packets) + len(self._shared_values)

    def __contains__(self, definition_id: int) -> bool:
        return definition_id in self._packets or definition_id in self._shared_values

    def add(self, definition_id: int, packet: Packet) -> None:
        self._packets[definition_id] = packet

    def get_packet(self, definition_id: int) -> Packet:
        return self._packets[definition_id]

    def remove(self, definition_id: int) -> None:
        self._packets.pop(definition_id, None)
        if self._shared_values.pop(definition_id, None) is not None:
            self.on_shared_objects(definition_id, [])
        if (instance := self._instances.pop(definition_id, None)) is not None and not instance.is_in_use:
            instance.deactivate()

    def reload_code(self) -> None:
        """Drop what may refer to a module that will be imported again."""
        self._instances.clear()

    def discard_instance(self, definition_id: int) -> None:
        self._instances.pop(definition_id, None)

    def preload(self, definition_id: int) -> None:
        """Decode a shared value before any task needs it."""
        Overlay().activate()
        self.get_shared_value(definition_id)

    def get_shared_value(self, definition_id: int) -> Any:
        if definition_id not in self._shared_values:
            overlay: Any = overlays.active
            record, overlay.record = overlay.record, None  # The value is not part of the task's definition.
            try:
                value = self._packets[definition_id].load()
            finally:
                overlay.record = record
            self.on_shared_objects(definition_id, make_read_only(value))
            self._shared_values[definition_id] = value
            del self._packets[definition_id]
        return self._shared_values[definition_id]

    def acquire(self, definition_id: int) -> DefinitionInstance:
        """Return an active instance in the state that the page sent. The caller must `release` it."""
        instance = self._instances.get(definition_id)
        if (
            instance is None
            or instance.is_in_use
            or (
                (instance is not overlays.active or instance.guard is not None or instance.is_extended)
                and not instance.is_unchanged()
            )
        ):
            instance = self._load(definition_id)
        if initializer_globals.values:
            initializer_globals.copy_into(instance.main_namespaces)
        self._settings.start_task(instance.settings, instance.uses_only_builtins)
        instance.is_in_use = True
        return instance

    def _load(self, definition_id: int) -> DefinitionInstance:
        instance = DefinitionInstance(self._list_layers(definition_id))
        if instance.is_reusable and definition_id in self._packets:
            self._instances[definition_id] = instance
        return instance

    def _list_layers(self, definition_id: int | None) -> list[Packet]:
        packets: list[Packet] = []
        while definition_id is not None:
            packets.insert(0, self._packets[definition_id])
            with packets[0].open() as unpickler:
                definition_id = unpickler.load()
        return packets


definition_store = DefinitionStore()


def get_shared_value(definition_id: int, *_code_objects: object) -> Any:
    return mark_external(definition_store.get_shared_value(definition_id))
