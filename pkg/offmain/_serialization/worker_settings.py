"""A worker's interpreter settings: the page's for each task, combined with the worker's own."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from offmain._platform import stack_guard

from .import_hook import add_import_observer
from .settings import (
    CONTEXT_SCOPE,
    DECIMAL_CONTEXT,
    FILTERS,
    LOG_FORMATTER,
    PROCESS_SCOPE,
    ChangeDetector,
    Settings,
    apply_settings,
    create_decimal_context,
    find_changes,
    read_settings,
)


class WorkerSettings:
    def __init__(self) -> None:
        self._own: Settings = {}
        """What the initializer or an actor set. It takes precedence over the page's."""
        self._imported: Settings = {}
        """What modules set as they were imported, which happens only once. The page's take precedence."""
        self._requested: Settings | None = None
        self._applied: Settings = {}
        self._detector = ChangeDetector()
        self._decimal_context: Any = None
        self._has_custom_limit = self._is_importing = False
        self.is_verified = False
        """Whether the settings are known to be as they were last applied."""

    def install(self) -> None:
        add_import_observer(lambda _path: not self._is_importing, lambda _module: self.record_import())

    def verify(self) -> None:
        """Check for changes while the worker is idle, so that the next task need not."""
        self.is_verified = self.is_verified or not self._detector.has_changed(PROCESS_SCOPE)

    def start_task(self, settings: Settings, uses_only_builtins: bool = False) -> None:
        """Undo the previous task's changes, and apply the page's `settings` in the current context."""
        if settings is not self._requested or (
            not self.is_verified and self._detector.has_changed(PROCESS_SCOPE)
        ):
            self.resume(settings, None)
        self.is_verified = uses_only_builtins  # Such code cannot change a setting.
        if self._has_custom_limit:
            stack_guard.enforce_recursion_limit()
        if not uses_only_builtins and "decimal" in sys.modules:
            self._decimal_context = self._decimal_context or create_decimal_context(None)
            sys.modules["decimal"].setcontext(self._decimal_context.copy())

    def resume(self, settings: Settings, captured: Settings | None) -> None:
        """`captured` is what `capture_changes` returned when the task was suspended."""
        self.is_verified = False
        is_same = captured is None and (settings is self._requested or settings == self._requested)
        if is_same and not self._detector.has_changed(PROCESS_SCOPE):
            self._requested = settings
            return
        self._applied = captured or _merge(self._imported, settings, self._own)
        self._requested = settings if captured is None else None
        apply_settings(self._applied)
        self._detector.reset()
        self._has_custom_limit = sys.getrecursionlimit() != stack_guard.DEFAULT_RECURSION_LIMIT
        context = self._applied.get(DECIMAL_CONTEXT)
        self._decimal_context = None if context is None else create_decimal_context(context)

    def capture_changes(self) -> Settings | None:
        """Return all settings if the running task has changed one."""
        return read_settings() if self._detector.has_changed(PROCESS_SCOPE) else None

    def keep_changes(self) -> None:
        """Make the running task's changes the worker's own."""
        if self._detector.has_changed(CONTEXT_SCOPE) and (
            changes := find_changes(self._applied, read_settings())
        ):
            self._own = _merge(self._own, changes)
            self._requested = None

    @contextmanager
    def record_initializer(self) -> Iterator[None]:
        # Without a handler from the page, the initializer's `logging.basicConfig` takes effect.
        self._own, self._requested = {LOG_FORMATTER: None}, None
        yield
        del self._own[LOG_FORMATTER]
        self.keep_changes()
        self._requested = None

    @contextmanager
    def record_import(self) -> Iterator[None]:
        before, self._is_importing = read_settings(), True
        try:
            yield
        finally:
            self._is_importing = False
        if changes := find_changes(before, read_settings()):
            self._imported, self._requested = _merge(self._imported, changes), None


def _merge(*layers: Settings) -> Settings:
    """Later layers take precedence. Their warning filters come first, as the first match applies."""
    merged: Settings = {}
    for layer in layers:
        filters = layer.get(FILTERS, ())
        filters += tuple(entry for entry in merged.get(FILTERS, ()) if entry not in filters)
        merged |= layer | {FILTERS: filters}
    return merged


worker_settings = WorkerSettings()
