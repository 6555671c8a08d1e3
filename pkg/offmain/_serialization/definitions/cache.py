"""The page's cache of definitions. An entry is used only while its guard proves it unchanged."""

import asyncio
import gc
import sys
from collections.abc import Hashable, Mapping
from time import monotonic
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from ..introspection import CachedFunction, is_library_definition
from ..reducers.functions import FunctionTemplate, GlobalName
from ..settings import BUILTINS_SCOPE, CONTEXT_SCOPE, ChangeDetector, Settings, read_settings
from .builder import BuiltDefinition

MAX_ENTRY_COUNT = 256
MAX_TOTAL_BYTES = 64 * 2**20
MAX_RETAINED_BYTES = 4096
IDLE_TIMEOUT = 30
"""Seconds. An entry keeps the objects that it guards alive, so one that is not used must be dropped."""
SHARED_VALUE_TIMEOUT = 1
"""Seconds for which an entry may keep a shared value alive, since that uses every worker's memory."""


class ConstantRoot:
    """The base of offmain's own callables that never change, and that are reused as functions are."""

    __slots__ = ()


class _PageSettings:
    def __init__(self) -> None:
        self.detector = ChangeDetector()
        self.current: Settings = {}

    def refresh(self) -> None:
        settings = read_settings()
        self.detector.reset()
        if settings != self.current:
            self.current = settings


_page_settings = _PageSettings()
_have_settings_changed = _page_settings.detector.has_changed
_caches = WeakSet["DefinitionCache"]()


class DefinitionCache:
    """Keeps two generations of entries. Each rotation drops those that were not used since the last one."""

    def __init__(self, excluded_globals: frozenset[GlobalName]) -> None:
        self.excluded_globals = excluded_globals
        """The globals that the workers' initializer assigns, whose values on the page are never sent."""
        self._entries: dict[Hashable, BuiltDefinition] = {}
        self._previous_entries: dict[Hashable, BuiltDefinition] = {}
        self._total_bytes = 0
        self._rotation_time = monotonic()
        if _on_garbage_collection not in gc.callbacks:
            gc.callbacks.append(_on_garbage_collection)
        _caches.add(self)

    def get_valid(self, key: Hashable) -> BuiltDefinition | None:
        """Only the settings in the entry's scope are checked, which is enough if the arguments are plain."""
        if (entry := self._entries.get(key)) is None:
            if (entry := self._previous_entries.pop(key, None)) is None:
                return None
            self._add(key, entry)
        if _have_settings_changed(entry.settings_scope):
            _page_settings.refresh()
        if entry.settings is _page_settings.current and (entry.guard is None or entry.guard.is_valid()):
            return entry
        self._entries.pop(key, None)
        return None

    def get_or_build(self, roots: Mapping[Hashable, object], *, is_for_map: bool = False) -> BuiltDefinition:
        """`roots` has each root under the key that `get_root_key` gives."""
        key = next(iter(roots)) if len(roots) == 1 else (*roots,)
        settings = get_page_settings()
        if (entry := self.get_valid(key)) is None:
            may_cache = all(map(_is_long_lived, roots.values()))
            entry = BuiltDefinition(
                roots,
                settings,
                self.excluded_globals,
                may_cache=may_cache,
                is_for_map=is_for_map,
            )
            if entry.is_cacheable:
                self._add(key, entry)
                self._limit_shared_values(key, entry)
        return entry

    def extend(self, base: BuiltDefinition, roots: Mapping[Hashable, object]) -> BuiltDefinition:
        return BuiltDefinition(roots, {}, self.excluded_globals, may_cache=False, is_for_map=True, base=base)

    def clear(self) -> None:
        self._entries.clear()
        self._previous_entries = {}
        self._total_bytes = 0

    def _drop_entries_with_data(self) -> None:
        """Keep only the entries that retain no data, so that a collection frees what the user dropped."""
        main_ids = {id(vars(sys.modules["__main__"]))}
        entries = {
            key: entry
            for key, entry in self._entries.items()
            if (entry.settings_scope == BUILTINS_SCOPE or all(map(_is_library_code, entry.roots.values())))
            and entry.definition.packet.size <= MAX_RETAINED_BYTES
            and main_ids.issuperset(entry.namespaces)
        }
        self.clear()
        for key, entry in entries.items():
            self._add(key, entry)

    def _add(self, key: Hashable, entry: BuiltDefinition) -> None:
        if len(self._entries) >= MAX_ENTRY_COUNT or self._total_bytes > MAX_TOTAL_BYTES:
            self._rotate()
        self._entries[key] = entry
        self._total_bytes += entry.definition.packet.size

    def _rotate(self) -> None:
        self._previous_entries, self._entries = self._entries, {}
        self._total_bytes, self._rotation_time = 0, monotonic()

    def _limit_shared_values(self, key: Hashable, entry: BuiltDefinition) -> None:
        for handle in entry.shared_values:
            handle._on_release = clear_all_caches
        if entry.shared_values:
            asyncio.get_event_loop().call_later(SHARED_VALUE_TIMEOUT, self._remove, key)

    def _remove(self, key: Hashable) -> None:
        self._entries.pop(key, None)
        self._previous_entries.pop(key, None)


def get_page_settings() -> Settings:
    if _have_settings_changed(CONTEXT_SCOPE):
        _page_settings.refresh()
    return _page_settings.current


def clear_all_caches() -> None:
    for cache in [*_caches]:
        cache.clear()


def _is_long_lived(root: Any) -> bool:
    """Return False for a closure or a data object, which later calls are unlikely to use again."""
    if type(root) is FunctionType or type(root) is CachedFunction:
        return "<" not in root.__qualname__
    return isinstance(root, FunctionTemplate | type | ModuleType | BuiltinFunctionType | ConstantRoot)


def _is_library_code(root: Any) -> bool:
    if type(root) is BuiltinFunctionType:
        return type(root.__self__) is ModuleType
    return isinstance(root, ConstantRoot) or (type(root) is FunctionType and is_library_definition(root))


def _on_garbage_collection(phase: str, info: dict[str, int]) -> None:
    if phase == "start":
        if info["generation"] == 2:
            for cache in [*_caches]:
                cache._drop_entries_with_data()
        else:
            for cache in [*_caches]:
                if monotonic() - cache._rotation_time > IDLE_TIMEOUT:
                    cache._rotate()
