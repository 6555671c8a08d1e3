"""The Python side of `file-watcher.js`, and path predicates that the page and the workers share."""

import json
import sys
from collections.abc import Callable, Container
from typing import NamedTuple

from offmain._platform.ffi import Js, bridge

EXCLUDED_PATHS = frozenset({"/dev", "/proc", "/lib/python{}{}.zip".format(*sys.version_info)})
"""Each interpreter has its own."""
LIBRARY_DIRECTORIES = frozenset({sys.prefix.removesuffix("/") + "/lib", "/usr/lib"})


def is_within(path: str, root_paths: Container[str]) -> bool:
    """Return True if the absolute `path`, or one of its ancestors, is in `root_paths`."""
    while path not in root_paths:
        if path == "/":
            return False
        path = path.rpartition("/")[0] or "/"
    return True


class Change(NamedTuple):
    path: str
    offset: int | None
    """The first byte that may differ, or `None` if only metadata changed. 0 for a new or removed path."""
    is_append: bool
    """Every change to the content was a write in append mode."""
    is_created: bool


class Watcher:
    def __init__(self, watch_files: Callable[[bytearray], Js]) -> None:
        self.flag = bytearray(b"\x01")
        """JavaScript sets this byte on each change. Reading it costs no call into JavaScript."""
        self._js_watcher = watch_files(self.flag)
        self._proxy: Js | None = None

    def take_changes(self) -> list[Change]:
        """Return the changes since the last call, parents before children."""
        self.flag[0] = 0
        return sorted(map(Change._make, json.loads(self._js_watcher.takeChanges())))

    def mark_observed(self) -> None:
        """Report the removal of a path even if it was created after the last `take_changes`."""
        self._js_watcher.markObserved()

    def call_before_next_change(self, callback: Callable[[], object] | None) -> None:
        """Call `callback` once, just before a file changes. It replaces any earlier one, as does `None`."""
        previous_proxy, self._proxy = self._proxy, callback and bridge.create_proxy(callback)
        self._js_watcher.beforeChange = self._proxy
        if previous_proxy is not None:
            previous_proxy.destroy()

    def list_mounts(self) -> dict[str, bool]:
        """Map each mount point to whether its files can change without the watcher noticing."""
        mounts: dict[str, bool] = json.loads(self._js_watcher.listMounts())
        return mounts
