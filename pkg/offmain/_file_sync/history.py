"""Keeps replaced index entries for as long as a queued task must still see them."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Protocol
from weakref import WeakKeyDictionary

MIN_PRUNE_COUNT = 8


class Versioned(Protocol):
    version: int


class FileView:
    """The page's files as they were at one call. The history keeps their entries while this object exists."""

    __slots__ = ("__weakref__", "version")

    def __init__(self) -> None:
        self.version: int | None = None
        """A version of the index, or `None` until the scan for this view has finished."""


class EntryHistory[Entry: Versioned]:
    def __init__(self) -> None:
        self.views = WeakKeyDictionary[FileView, int]()
        """The version of each view that exists."""
        self.entries_by_path: dict[str, list[Entry]] = {}
        """The replaced entries of each path, from the oldest. Views older than the first one see that too."""
        self._added_count = 0
        self._prune_at_count = MIN_PRUNE_COUNT

    def add(self, path: str, replaced_entry: Entry) -> None:
        self.entries_by_path.setdefault(path, []).append(replaced_entry)
        self._added_count += 1

    def discard(self, path: str) -> None:
        """Make the current entry of `path` visible to every view."""
        self.entries_by_path.pop(path, None)

    def resolve(self, path: str, current_entry: Entry, version: int) -> tuple[Entry, int | None]:
        """Return the entry of `path` at `version`, and the version that replaces it, if any."""
        entries = self.entries_by_path.get(path)
        if not entries or current_entry.version <= version:
            return current_entry, None
        index = max(1, bisect_right(entries, version, key=lambda entry: entry.version))
        return entries[index - 1], (entries[index] if index < len(entries) else current_entry).version

    def prune(self, current_entries: dict[str, Entry]) -> None:
        """Drop the entries that no view sees, if few views are left or the history has doubled in size."""
        if len(self.views) > 1 and self._added_count < self._prune_at_count:
            return
        view_versions = sorted(self.views.values())
        self.entries_by_path = {
            path: visible_entries
            for path, entries in self.entries_by_path.items()
            if (visible_entries := [*_filter_visible(entries, current_entries[path], view_versions)])
        }
        self._added_count = sum(map(len, self.entries_by_path.values()))
        self._prune_at_count = max(MIN_PRUNE_COUNT, 2 * self._added_count)


def _filter_visible[Entry: Versioned](
    entries: list[Entry], current_entry: Entry, view_versions: list[int]
) -> Iterable[Entry]:
    older_view_count = 0
    for entry, next_entry in zip(entries, [*entries[1:], current_entry], strict=True):
        if (view_count := bisect_right(view_versions, next_entry.version - 1)) > older_view_count:
            yield entry
        older_view_count = view_count
