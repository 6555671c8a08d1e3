"""Detects changes to the state that outlives a task: user modules, initializer state and shared objects."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from types import ModuleType
from typing import Any

from offmain._platform.events import Timer
from offmain._serialization.definitions.initializer_globals import initializer_globals
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.import_hook import add_import_observer
from offmain._serialization.introspection import is_library_file
from offmain._serialization.overlay import overlays

from .state_baseline import Namespace, StateBaseline

type RootKey = str | int
"""A module's name, or the definition id of a shared value."""

MAX_REFRESH_TIME_RATIO = 0.02
"""The share of a busy worker's time that refreshing baselines may take."""
MAX_URGENT_REFRESH_TIME_RATIO = 0.2
"""The same share while an outdated baseline is deferring cancellations."""
MAX_REFRESH_BURST = 0.004
"""Seconds of refreshing that may run ahead of that ratio, so that small state is always up to date."""
MIN_IDLE_TIME = 0.05
IDLE_TIME_RATIO = 3
"""A worker that has been idle for this many times the duration of a check refreshes regardless."""


class MutationDetector:
    """Keeps a baseline for each root, from a time when no task was in progress.

    A baseline that predates a finished task's change reports a change, which is the safe error.
    """

    def __init__(self) -> None:
        self._has_running_tasks: Callable[[], bool] = lambda: True
        self._roots: dict[RootKey, tuple[list[Any], list[Namespace]]] = {}
        self.baselines: dict[RootKey, StateBaseline] = {}
        self._module_namespace_ids = set[int]()
        self._is_importing = self._is_booted = False
        self._is_outdated = False
        """Whether a cancellation was deferred since the last refresh."""
        self._check_duration = self._idle_start_time = 0.0
        self._next_refresh_time = self._next_urgent_refresh_time = 0.0
        self._idle_timer = Timer(self._refresh_if_idle)
        self._is_timer_set = False
        self._unchecked_stream_ids = set[int]()
        self._mutating_stream_ids = set[int]()

    def install(self, has_running_tasks: Callable[[], bool]) -> None:
        self._has_running_tasks = has_running_tasks
        add_import_observer(lambda path: not is_library_file(path), self._observe_import)
        definition_store.on_shared_objects = self._watch_shared_objects

    def watch(self, name: str, namespace: Namespace) -> None:
        """Watch the state that the initializer has just created. `namespace` has the globals that it set."""
        classes = [cls for cls, names in overlays.initializer_attributes.values() if names]
        self._remove_root(name)
        if namespace or classes:
            self._roots[name] = (classes, [namespace])
        self._is_booted = True
        if self._has_running_tasks():
            self._create_missing_baselines()
        else:
            self._refresh()

    def mark_consistent(self) -> None:
        """Record that no task is running, so that the current state may become the baseline."""
        if not self.baselines:
            return
        now = self._idle_start_time = monotonic()
        if now >= (self._next_urgent_refresh_time if self._is_outdated else self._next_refresh_time):
            self._refresh()
        elif not self._is_timer_set:
            self._is_timer_set = True
            self._idle_timer.set(self._get_idle_timeout())

    def has_changed(self) -> bool:
        has_changed = not self._are_baselines_valid()
        self._is_outdated |= has_changed
        return has_changed

    # A stream is suspended between its steps, possibly with partial state, which a refresh then records.

    def record_stream_step(self, stream_id: int) -> None:
        self._unchecked_stream_ids.add(stream_id)

    def is_stream_unchecked(self, stream_id: int) -> bool:
        """Return True if the stream has run since the last refresh."""
        return stream_id in self._unchecked_stream_ids

    def is_stream_mutating(self, stream_id: int) -> bool:
        """Return True if a refresh found a change that the stream may have made."""
        return stream_id in self._mutating_stream_ids

    def remove_stream(self, stream_id: int) -> None:
        self._unchecked_stream_ids.discard(stream_id)
        self._mutating_stream_ids.discard(stream_id)

    def _are_baselines_valid(self) -> bool:
        if (instance := overlays.active) is not None and instance.is_in_use:
            initializer_globals.copy_from(getattr(instance, "main_namespaces", []))
        return all(baseline.is_valid() for baseline in self.baselines.values())

    def _get_idle_timeout(self) -> float:
        return max(MIN_IDLE_TIME, IDLE_TIME_RATIO * self._check_duration)

    def _refresh_if_idle(self) -> None:
        self._is_timer_set = False
        if self._has_running_tasks():
            return  # `mark_consistent` sets the timer again.
        if (remaining := self._idle_start_time + self._get_idle_timeout() - monotonic()) > 0:
            self._is_timer_set = True
            self._idle_timer.set(remaining)
        else:
            self._refresh()

    def _refresh(self) -> None:
        start_time = monotonic()
        changed_keys = [key for key, baseline in self.baselines.items() if not baseline.is_valid()]
        self._check_duration = monotonic() - start_time
        if changed_keys:
            self._mutating_stream_ids |= self._unchecked_stream_ids
        self._unchecked_stream_ids.clear()
        for key, baseline in [*self.baselines.items()]:
            if type(key) is str and key not in sys.modules:
                self._remove_root(key)
            elif key in changed_keys or baseline.has_new_cache_entries():
                del self.baselines[key]
        self._create_missing_baselines()
        duration = monotonic() - start_time
        if self._is_outdated:
            self._is_outdated = False
            self._next_urgent_refresh_time = start_time + duration / MAX_URGENT_REFRESH_TIME_RATIO
        earliest_time = start_time - MAX_REFRESH_BURST / MAX_REFRESH_TIME_RATIO
        self._next_refresh_time = (
            min(max(self._next_refresh_time, earliest_time), start_time) + duration / MAX_REFRESH_TIME_RATIO
        )

    def _create_missing_baselines(self) -> None:
        for key in self._roots.keys() - self.baselines.keys():
            baseline = StateBaseline(*self._roots[key], self._module_namespace_ids)
            if baseline.is_empty:
                del self._roots[key]
            else:
                self.baselines[key] = baseline

    def _remove_root(self, key: RootKey) -> None:
        if (removed := self.baselines.pop(key, None)) is not None:
            # The remaining state is cheaper to check, so the next refresh is due sooner.
            remaining_count = sum(baseline.reference_count for baseline in self.baselines.values())
            ratio, now = remaining_count / (remaining_count + removed.reference_count), monotonic()
            self._next_refresh_time = min(
                self._next_refresh_time, now + (self._next_refresh_time - now) * ratio
            )
        self._module_namespace_ids.difference_update(map(id, self._roots.pop(key, ((), ()))[1]))

    def _watch_shared_objects(self, definition_id: int, objects: list[Any]) -> None:
        self._remove_root(definition_id)
        if objects:
            self._roots[definition_id] = (objects, [])
            self._create_missing_baselines()

    @contextmanager
    def _observe_import(self, module: ModuleType) -> Iterator[None]:
        """`auto` never interrupts an import, so what it changes, in other modules too, is consistent."""
        is_outermost = self._is_booted and not self._is_importing
        was_unchanged = is_outermost and self._are_baselines_valid()
        self._is_importing |= is_outermost
        name, namespace = module.__name__, vars(module)
        try:
            yield
            self._remove_root(name)
            self._roots[name] = ([], [namespace])
            self._module_namespace_ids.add(id(namespace))
        finally:
            if is_outermost:
                self._is_importing = False
                if was_unchanged:
                    self.baselines = {key: old for key, old in self.baselines.items() if old.is_valid()}
                self._create_missing_baselines()
