"""Runs the initializer, and records the globals and class attributes that it changes."""

from inspect import isawaitable
from typing import Any

from offmain._serialization.definitions.identity_guard import IdentityGuard
from offmain._serialization.definitions.initializer_globals import initializer_globals
from offmain._serialization.definitions.instance import DefinitionInstance
from offmain._serialization.introspection import MISSING, CachedFunction, get_instance_dict
from offmain._serialization.overlay import overlays
from offmain._serialization.packet import Packet
from offmain._serialization.reducers.cached_functions import get_cache_state
from offmain._serialization.reducers.functions import GlobalName
from offmain._serialization.worker_settings import worker_settings


async def run_initializer(packet: Packet, assigned_globals: frozenset[GlobalName]) -> None:
    initializer_globals.values.clear()
    overlays.initializer_attributes.clear()
    with worker_settings.record_initializer():
        instance = DefinitionInstance([packet])
        generators = [state[0] for state in instance.generators]
        namespaces = [_StateRecord(namespace, generators) for namespace in instance.main_namespaces]
        classes = [
            (target, _StateRecord(get_instance_dict(target), generators))
            for target, _ in instance.attributes.values()
            if isinstance(target, type)
        ]
        if isawaitable(result := instance.roots[0]()):
            await result

    initializer_globals.namespaces = instance.main_namespaces
    assigned_names = {name for module_name, name in assigned_globals if module_name == "__main__"}
    for record in namespaces:
        # `CACHE["model"] = load()` has the same intent as `global MODEL; MODEL = load()`.
        names = (assigned_names | record.find_changed_names()) & record.attributes.keys()
        initializer_globals.values |= {name: record.attributes[name] for name in names}
    for cls, record in classes:
        overlays.initializer_attributes[id(cls)] = (cls, record.find_changed_names())
    instance.deactivate()


class _StateRecord:
    """The attributes of a namespace or class before the initializer runs."""

    def __init__(self, attributes: dict[str, Any], generators: list[Any]) -> None:
        self.attributes = attributes
        self._values = attributes.copy()
        self._guards = {
            name: IdentityGuard([value], ignored=generators, probes=_list_probes(value))
            for name, value in attributes.items()
            if not name.startswith("__")
        }

    def find_changed_names(self) -> set[str]:
        return {
            name
            for name, value in self.attributes.items()
            if not name.startswith("__")
            and (self._values.get(name, MISSING) is not value or not self._guards[name].is_valid())
        }


def _list_probes(value: Any) -> list[Any]:
    return [(lambda: get_cache_state(value), get_cache_state(value))] if type(value) is CachedFunction else []
