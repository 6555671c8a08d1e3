"""Turns a worker's file system changes into operations for the page."""

import json
import os
import stat

from offmain._platform.ffi import Js
from offmain._serialization.packet import Attachments

from .operations import Operation, OperationType, WriteMode
from .watcher import EXCLUDED_PATHS, LIBRARY_DIRECTORIES, Change, Watcher, is_within

MAX_INLINE_BYTES = 16 * 1024
"""More data than this is attached to the envelope, so that it does not pass through Python's heap."""

type WriteReport = tuple[list[Operation], list[str]]
"""The operations to apply, and the paths whose changes were discarded."""


class WriteTracker:
    """The page answers each report with its own version of the reported paths.

    Until that answer arrives, an update for those paths is older than the local content, and is skipped.
    """

    def __init__(self, store: Js, mode: WriteMode) -> None:
        self._store = store
        self._watcher = Watcher(store.watch)
        self._private_paths: set[str] = set()
        self._report_count = 0
        self._unacknowledged: dict[str, int] = {}
        """For each path, the number of the last report that named it."""
        self.mode = mode
        self.flag = self._watcher.flag
        self._rewritten_paths: set[str] = set()
        """Existing files that this worker has changed since the last update."""

    def keep_changes_private(self) -> None:
        """Exclude the changes so far from reports. The page has none of the files that they created."""
        self._private_paths |= {change.path for change in self._watcher.take_changes() if change.is_created}

    def create_report(self, attachments: Attachments, *, discard: bool) -> WriteReport | None:
        """Take the changes since the last report. With `discard`, ask the page to undo them instead."""
        changes = self._watcher.take_changes()
        if self.mode == "private" or not changes:
            return None
        local_paths = {*EXCLUDED_PATHS, *LIBRARY_DIRECTORIES, *self._watcher.list_mounts()}
        changes = [change for change in changes if not is_within(change.path, local_paths)]
        self._rewritten_paths |= {
            change.path for change in changes if change.offset is not None and not change.is_created
        }
        operations, discarded_paths = [], []
        # A file that outlives the task, such as a log, would lose all later writes if it were removed.
        open_paths = json.loads(self._store.listOpenPaths()) if discard else ()
        for change in changes:
            if not discard or change.path in open_paths:
                operations.append(self._create_operation(change, attachments))
            elif change.path not in self._private_paths:
                discarded_paths.append(change.path)
        if not (paths := [*discarded_paths, *(operation[0] for operation in operations)]):
            return None
        self._report_count += 1
        self._unacknowledged |= dict.fromkeys(paths, self._report_count)
        return operations, discarded_paths

    def apply_update(self, files: Js, acknowledged_count: int) -> set[str]:
        """Apply the page's `files`. Return the paths whose content differs from what this worker read."""
        if self.mode == "private":
            self._watcher.take_changes()
        self._unacknowledged = {
            path: number for path, number in self._unacknowledged.items() if number > acknowledged_count
        }
        changed_paths = set(json.loads(self._store.apply(files, json.dumps([*self._unacknowledged]))))
        self._private_paths -= changed_paths
        rewritten_paths, self._rewritten_paths = self._rewritten_paths, set()
        return changed_paths | rewritten_paths

    def _create_operation(self, change: Change, attachments: Attachments) -> Operation:
        path, offset = change.path, change.offset
        if path in self._private_paths:
            self._private_paths.remove(path)
            offset = 0
        try:
            status = os.lstat(path)
        except FileNotFoundError, NotADirectoryError:
            return path, "remove", None, 0, 0
        if stat.S_ISDIR(status.st_mode):
            return path, "directory", None, 0, 0
        if stat.S_ISLNK(status.st_mode):
            return path, "link", os.readlink(path), 0, 0  # noqa: PTH115
        if not stat.S_ISREG(status.st_mode):
            return path, "remove", None, 0, 0
        if offset is None:
            return path, "metadata", None, status.st_mode, status.st_mtime_ns
        is_append = change.is_append and change.offset is not None
        operation_type: OperationType = "append" if is_append else "write"
        array = self._store.read(path, offset if is_append else 0)
        if array.length <= MAX_INLINE_BYTES:
            return path, operation_type, array.to_bytes(), status.st_mode, status.st_mtime_ns
        buffer = array.buffer
        attachments.values.append(array)
        attachments.transfer[buffer.js_id] = buffer
        return path, operation_type, len(attachments.values) - 1, status.st_mode, status.st_mtime_ns
