"""Keeps a worker's files, import path and modules consistent with the page's."""

import importlib.metadata  # `invalidate_caches` imports it, which takes 10 ms unless the snapshot has it.
import json
import os
import sys
from contextlib import suppress

from offmain._file_sync.operations import WriteMode
from offmain._file_sync.write_tracker import WriteTracker
from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._serialization.packet import Attachments
from offmain._snapshot import preloaded

from .module_reloader import list_user_modules, unload_stale_modules
from .outbox import Outbox

_page_import_path: list[str] = []
"""The page's `sys.path` as it was last applied."""


def apply_layout(files: Js) -> None:
    """Adopt the page's import path and working directory. Each task later sets its own directory."""
    layout = json.loads(files.layout)
    _update_import_path(layout["path"])
    with suppress(FileNotFoundError):  # The page has renamed or removed its own working directory.
        os.chdir(layout["cwd"])


def _update_import_path(page_path: list[str]) -> None:
    """Adopt `page_path` if it has changed, and keep the entries that this worker added."""
    if page_path != _page_import_path:
        replaced_entries = (*(_page_import_path or sys.path), *page_path)
        sys.path[:] = [*page_path, *(entry for entry in sys.path if entry not in replaced_entries)]
        _page_import_path[:] = page_path
    importlib.invalidate_caches()


class FileSync:
    def __init__(self, host: Js, outbox: Outbox, mode: WriteMode) -> None:
        self._outbox = outbox
        self._tracker = WriteTracker(host.fileStore, mode)
        self._has_booted = False
        self._initializer_uses_modules = False
        self.write_flag = self._tracker.flag
        """Its one byte is nonzero if there may be writes to report. It is nonzero after the boot."""

    def finish_initialization(self) -> None:
        """Keep the files that the boot and the initializer wrote to this worker."""
        self._has_booted = True
        self._initializer_uses_modules = bool(list_user_modules())
        self._tracker.keep_changes_private()

    def report_background_writes(self) -> None:
        """Report what was written while no task was running."""
        if self._has_booted:
            self.report_writes(0)
            self._outbox.flush()
        else:
            self.finish_initialization()

    def report_writes(self, assignment_id: int, *, is_interrupted: bool = False) -> bool:
        """Queue a report of the writes since the last one. Return True if they were discarded instead."""
        attachments = Attachments()
        discard = is_interrupted and self._tracker.mode == "atomic"
        if (value := self._tracker.create_report(attachments, discard=discard)) is None:
            return False
        report = (assignment_id, messages.FILES, 0.0, value)
        if attachments.is_empty():
            self._outbox.buffer(report)
        else:
            self._outbox.reports.append(report)
            self._outbox.flush(attachments)
        return discard

    def apply_update(self, files: Js) -> bool:
        """Apply the page's changes. Return True if modules that the initializer used were unloaded."""
        layout = json.loads(files.layout)
        changed_paths = self._tracker.apply_update(files, layout["acknowledged_count"])
        changed_paths.update(layout["reloaded_paths"])
        _update_import_path(layout["path"])
        if preloaded.has_packages():
            preloaded.unload_changed_packages(row[0] for row in json.loads(files.entries))
        if changed_paths and unload_stale_modules(changed_paths) and self._initializer_uses_modules:
            apply_layout(files)
            return True
        return False
