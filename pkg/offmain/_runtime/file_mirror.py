"""Keeps an index of the page's files current, and captures the view of them that each task must see.

A worker cannot ask the page for a module in the middle of an import, so it is told of all files first.
"""

import json
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from math import inf
from time import monotonic
from types import ModuleType
from typing import Protocol
from weakref import WeakSet, finalize

from offmain._file_sync.history import FileView
from offmain._file_sync.index import Entry, FileIndex
from offmain._file_sync.scan import Scan
from offmain._file_sync.watcher import EXCLUDED_PATHS, LIBRARY_DIRECTORIES, Change, Watcher, is_within
from offmain._platform import scripts
from offmain._platform.ffi import Js, pyodide_js

from .callback_queue import TIME_SLICE, callback_queue, report_error
from .poll_schedule import PollSchedule


class Subscriber(Protocol):
    version: int
    needs_update: bool
    is_up_to_date: bool

    def add_reloaded_path(self, path: str) -> None: ...


class FileMirror:
    """Covers the root file system, and the parts of other mounts that lie in one of `_roots`."""

    _watcher: Watcher

    def __init__(self) -> None:
        self.index = FileIndex(self._is_hidden_from_views)
        self.subscriptions = WeakSet[Subscriber]()
        self.layout: tuple[list[str], str] = ([], "/")
        """The page's import path and working directory."""
        self._mounted_paths: set[str] = set()
        """The top-level paths of bundled packages that workers mount themselves, so the index omits them."""
        self.unmounted_paths: list[str] = []
        """The other top-level paths of bundled packages, which the page has changed."""
        self._is_started = False
        self._finish_scan = partial(self._run_scan, inf)
        self._flag = bytearray(1)
        self._sys_path: list[str] | None = None
        self._roots = {"/tmp", *LIBRARY_DIRECTORIES}
        self._mounts: dict[str, bool] = {}
        self._unscanned_paths = {"/"}
        self._polled_paths: set[str] = set()
        """Included paths on mounts that can change without a call through Pyodide's file system."""
        self._poll_schedule = PollSchedule()
        self._changed_paths: set[str] = set()
        self._task_paths: set[str] = set()
        """The paths to which tasks have written since the last scan."""
        self._view: FileView | None = None
        """The latest view, while it is current or its scan is pending."""
        self._callbacks: list[Callable[[], object]] = []
        self._scan_steps: Generator[None] | None = None
        self._is_scanning = self._needs_pass = self._needs_poll = False

    def start(self) -> None:
        """Start to watch the file system. `page.js` must have loaded."""
        if not self._is_started:
            page: Js = scripts.get_page_script()
            self._watcher = Watcher(partial(page.watchFiles, pyodide_js))
            bundled_paths: dict[str, bool] = json.loads(page.describeBundledPaths(pyodide_js))
            self._mounted_paths = {path for path, is_unchanged in bundled_paths.items() if is_unchanged}
            self.unmounted_paths = sorted(bundled_paths.keys() - self._mounted_paths)
            self._is_started, self._flag = True, self._watcher.flag
            sys.meta_path.insert(0, self)

    def is_current(self) -> bool:
        needs_poll = self._polled_paths and self._poll_schedule.is_due()
        return not (self._flag[0] or self._is_scanning or needs_poll) and sys.path == self._sys_path

    def call_when_current(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the index shows every change made until now. Callbacks run in order."""
        self._callbacks.append(callback)
        self._needs_poll = True
        self._request_scan()

    def capture_view(self) -> FileView | None:
        """Return a view of the files as they are now, or `None` before `start`.

        The scan for it runs in time slices, unless the page is about to change a file first.
        """
        if (view := self._view) is not None and not self._flag[0]:
            return view
        if not self._is_started:
            return None
        if view is None or view.version is not None:
            view = self._view = FileView()
        self._request_scan()
        if view.version is None:
            self._watcher.call_before_next_change(self._finish_scan)
        return view

    def add_task_writes(self, paths: Iterable[str]) -> None:
        """Make the writes that were just applied to `paths` visible to every view, and to a running scan."""
        self._task_paths.update(paths)
        self._needs_pass = True

    def find_spec(self, _name: str, _path: object, target: ModuleType | None = None) -> None:
        """Observe `importlib.reload`, which is the only caller of a meta path finder that passes `target`."""
        if isinstance(path := getattr(target, "__file__", None), str):
            for subscription in self.subscriptions:
                subscription.add_reloaded_path(os.path.abspath(path))

    def _request_scan(self) -> None:
        self._needs_pass = True
        if not self._is_scanning:
            self._is_scanning = True
            self._continue_scan(None)

    def _continue_scan(self, _: None) -> None:
        self._run_scan(monotonic() + TIME_SLICE)
        if self._scan_steps is not None:
            callback_queue.defer(self._continue_scan)
            return
        callbacks, self._callbacks, self._is_scanning = self._callbacks, [], False
        for callback in callbacks:
            callback()

    def _run_scan(self, end_time: float) -> None:
        """Scan until the index is current, or until `end_time`, in which case `_scan_steps` remains."""
        steps = self._scan_steps = self._scan_steps or self._refresh_index()
        if steps.gi_running:  # type: ignore[attr-defined]  # A mounted file system wrote while it was read.
            return
        try:
            for _ in steps:
                if monotonic() > end_time:
                    return
        except Exception as error:
            self._unscanned_paths.add("/")
            self._flag[0] = 1
            report_error("offmain could not read the page's files for its workers", error)
        self._scan_steps = None
        for subscription in self.subscriptions:
            subscription.is_up_to_date = False
        if self._view is not None and self._view.version is None:
            self._watcher.call_before_next_change(None)
            self._register_view(self._view)

    def _register_view(self, view: FileView) -> None:
        view.version = self.index.version
        self.index.history.views[view] = view.version
        finalize(view, self._schedule_history_pruning)

    def _schedule_history_pruning(self) -> None:
        if self.index.history.entries_by_path:
            callback_queue.defer(lambda _: self.index.prune_history())

    def _is_hidden_from_views(self, path: str) -> bool:
        """A queued task sees later installations, external changes and other tasks' writes."""
        is_visible = is_within(path, LIBRARY_DIRECTORIES) or is_within(path, self._task_paths)
        return not is_visible and is_within(path, self._changed_paths)

    def _refresh_index(self) -> Generator[None]:
        """Files can change between two slices, so a caller that arrives during a pass gets another one."""
        while self._needs_pass or self._unscanned_paths:
            self._needs_pass = False
            scan = Scan(self.index, self._should_scan)
            try:
                yield from self._scan_changes(scan)
            finally:
                scan.finish()
                self._watcher.mark_observed()
            self._add_roots(scan.link_targets)
        self._changed_paths, self._task_paths = set(), set()
        self.index.prune(subscription.version for subscription in self.subscriptions)

    def _scan_changes(self, scan: Scan) -> Iterator[None]:
        changes = self._watcher.take_changes()
        self._changed_paths = {change.path for change in changes}
        if changes and self._view is not None and self._view.version is not None:
            self._view = None
        self._unmount_changed_packages(changes)
        self._mounts = self._watcher.list_mounts()
        self._update_layout()
        external_mounts = {path for path, is_external in self._mounts.items() if is_external}
        self._polled_paths = {
            path
            for path in (*self._roots, *external_mounts)
            if is_within(path, external_mounts) and self._is_included(path)
        }
        offsets = {
            change.path: 0 if is_within(change.path, external_mounts) else change.offset for change in changes
        }
        offsets |= dict.fromkeys(self._unscanned_paths, 0)
        needs_poll, self._needs_poll, self._unscanned_paths = self._needs_poll, False, set()
        for path in sorted(offsets):
            yield from scan.update_path(path, offsets[path])
        if needs_poll and self._poll_schedule.is_due():
            self._poll_schedule.record_start()
            for path in sorted(self._polled_paths):
                yield from scan.update_path(path, 0, compare_stat=True)
            self._poll_schedule.record_end()

    def _unmount_changed_packages(self, changes: list[Change]) -> None:
        """From its first change on, a bundled package is mirrored like any other files."""
        changed_paths = [change.path for change in changes if is_within(change.path, self._mounted_paths)]
        for path in changed_paths:
            self.index.put(path, Entry("removed"))  # The scan replaces this entry if the path exists.
        roots = {
            root for root in self._mounted_paths if any(is_within(path, (root,)) for path in changed_paths)
        }
        self._mounted_paths -= roots
        self.unmounted_paths += sorted(roots)
        self._unscanned_paths |= roots

    def _update_layout(self) -> None:
        self._sys_path = sys.path.copy()
        entries = [entry for entry in self._sys_path if isinstance(entry, str)]
        if (layout := (entries, os.getcwd())) != self.layout:
            self.layout = layout
            self._add_roots({os.path.realpath(entry or ".") for entry in (*entries, ".")})
            for subscription in self.subscriptions:
                subscription.needs_update = True

    def _add_roots(self, paths: set[str]) -> None:
        """A root is never removed, because queued tasks and open files may still refer to it."""
        new_roots = paths - self._roots
        self._unscanned_paths |= {
            path
            for path in (*new_roots, *self._mounts)
            if is_within(path, new_roots) and not self._is_included(path)
        }
        self._roots |= new_roots

    def _is_included(self, path: str) -> bool:
        if is_within(path, EXCLUDED_PATHS) or is_within(path, self._mounted_paths):
            return False
        return is_within(path, self._roots) or not is_within(path, self._mounts)

    def _should_scan(self, path: str) -> bool:
        """Return True if `path` is included, or is a directory on the way to a root."""
        return self._is_included(path) or any(
            is_within(root, (path,)) and self._is_included(root) for root in self._roots
        )


page_mirror = FileMirror()
