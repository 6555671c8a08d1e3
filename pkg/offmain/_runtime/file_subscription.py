"""Tracks which of the page's files one worker has received, and applies that worker's writes."""

import json
from heapq import heappop, heappush

from offmain._file_sync.history import FileView
from offmain._file_sync.index import Entry, encode_entries
from offmain._file_sync.operations import apply_operations
from offmain._file_sync.write_tracker import WriteReport
from offmain._platform.ffi import Js, js_object

from .file_mirror import FileMirror


class FileSubscription:
    def __init__(self, mirror: FileMirror) -> None:
        self._mirror = mirror
        self._report_count = 0
        self._reported_paths: set[str] = set()
        self._reloaded_paths: set[str] = set()
        self._view_version = 0
        self._withheld_changes: list[tuple[int, str]] = []
        """A heap of the version and path of each next change that the worker's view does not include."""
        self._outdated_versions: dict[str, int] = {}
        """For each of those paths, the version of the entry that the worker has."""
        self.version = 0
        """The version of the index at the last update."""
        self.needs_update = True
        """An update is due even if `version` is that of the index."""
        self.is_up_to_date = False
        """`take_update` would return `None` for every view. Each scan clears this."""
        mirror.subscriptions.add(self)

    def close(self) -> None:
        self._mirror.subscriptions.discard(self)

    def add_reloaded_path(self, path: str) -> None:
        self._reloaded_paths.add(path)
        self.needs_update, self.is_up_to_date = True, False

    def apply_report(self, report: WriteReport, extra: Js) -> list[OSError]:
        """Apply the worker's writes to the page's file system, and return the errors."""
        operations, discarded_paths = report
        written_paths = [operation[0] for operation in operations]
        self._report_count += 1
        self._reported_paths.update(discarded_paths, written_paths)
        self.needs_update, self.is_up_to_date = True, False
        errors = apply_operations(operations, extra)
        self._mirror.add_task_writes(written_paths)
        return errors

    def take_update(self, view: FileView | None) -> Js | None:
        """Return the `Files` of `worker/files.js` that give the worker `view`, or else the current files.

        Return `None` if it needs nothing. The mirror must be current.
        """
        index = self._mirror.index
        is_unchanged = self.version == index.version and not self.needs_update
        if is_unchanged and not (self._outdated_versions or index.history.entries_by_path):
            self.is_up_to_date = True
            return None
        view_version = index.version if view is None or view.version is None else view.version
        entries = self._collect_entries(view_version)
        self.version, self._view_version = index.version, view_version
        if not (entries or self.needs_update):
            return None
        rows, blobs = encode_entries(entries)
        import_path, cwd = self._mirror.layout
        layout = {
            "path": import_path,
            "cwd": cwd,
            "unmounted_paths": self._mirror.unmounted_paths,
            "acknowledged_count": self._report_count,
            "reloaded_paths": [*self._reloaded_paths],
        }
        self.needs_update, self._reported_paths, self._reloaded_paths = False, set(), set()
        return js_object(blobs=blobs, entries=json.dumps(rows), layout=json.dumps(layout))

    def _collect_entries(self, view_version: int) -> list[tuple[str, Entry, int]]:
        """Return the arguments of `encode_entries` for the paths that the worker lacks, parents first."""
        index, withheld_changes = self._mirror.index, self._withheld_changes
        paths = {*index.list_changed_paths(self.version), *self._reported_paths}
        is_earlier_view = view_version < self._view_version
        if is_earlier_view:
            paths.update(index.history.entries_by_path)
        due_paths = set()
        while withheld_changes and withheld_changes[0][0] <= view_version:
            due_paths.add(heappop(withheld_changes)[1])
        entries = []
        for path in sorted(paths | due_paths):
            entry, next_version = index.resolve_entry(path, view_version)
            sent_version = self._outdated_versions.pop(path, None)
            if next_version is not None:
                self._outdated_versions[path] = entry.version
                if sent_version != entry.version or path in due_paths:
                    heappush(withheld_changes, (next_version, path))
            if sent_version is not None or (is_earlier_view and next_version is not None):
                is_missing, base_version = sent_version != entry.version, 0
            else:
                is_missing, base_version = entry.version > self.version, self.version
            if path in self._reported_paths or (is_missing and (self.version or entry.type != "removed")):
                entries.append((path, entry, base_version))
        return entries
