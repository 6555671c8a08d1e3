"""The page's files as blobs that any number of workers can read, ordered by when they last changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

from offmain._platform.ffi import Js

from .history import EntryHistory

BLOCK_BYTES = 2**20
"""A larger file is stored in blocks of this size, so that a change copies only the blocks from it onward."""
MIN_PRUNE_COUNT = 1000


@dataclass(slots=True, eq=False)
class Segment:
    """A blob that holds one file, or several small ones end to end."""

    blob: Js | None = None


class Block(NamedTuple):
    blob: Js
    version: int


@dataclass(slots=True)
class Content:
    segment: Segment
    start: int
    size: int
    version: int
    blocks: list[Block] = field(default_factory=list)
    """The complete blocks, of which `segment` is the concatenation with any remainder."""

    def get_unchanged_size(self, version: int) -> int:
        """Return how many leading bytes are the same as they were at `version`."""
        if self.version <= version:
            return self.size
        return BLOCK_BYTES * sum(block.version <= version for block in self.blocks)


@dataclass(slots=True)
class Entry:
    type: Literal["file", "directory", "link", "removed"]
    content: Content | None = None
    mode: int = 0
    mtime_ms: int = 0
    target: str = ""
    is_racy: bool = False
    """The file was read so soon after `mtime_ms` that a further edit may have the same timestamp."""
    stat_size: int = 0
    """JupyterLite's drive reports a size that can differ from the length of the content."""
    version: int = 0


def _get_parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


class FileIndex:
    def __init__(self, is_hidden_from_views: Callable[[str], bool]) -> None:
        """`is_hidden_from_views(path)` tells whether existing views must not see the change to `path`."""
        self.version = 0
        self.history = EntryHistory[Entry]()
        self._is_hidden_from_views = is_hidden_from_views
        self._entries: dict[str, Entry] = {}
        self._children: dict[str, set[str]] = {}
        self._prune_at_count = MIN_PRUNE_COUNT

    def get_entry(self, path: str) -> Entry | None:
        entry = self._entries.get(path)
        return None if entry is None or entry.type == "removed" else entry

    def list_children(self, path: str) -> set[str]:
        return set(self._children.get(path, ()))

    def put(self, path: str, entry: Entry) -> None:
        if entry.type != "directory":
            for child in self._children.pop(path, ()):
                self.remove(child)
        if entry.type == "removed":
            self._children.get(_get_parent(path), set()).discard(path)
        else:
            self._link_to_ancestors(path)
        self.version = entry.version = self.version + 1
        replaced_entry = self._entries.pop(path, None)
        self._entries[path] = entry
        if self.history.views and self._is_hidden_from_views(path):
            self.history.add(path, replaced_entry or Entry("removed"))
        elif self.history.entries_by_path:
            self.history.discard(path)
            while entry.type != "removed" and path != "/":
                self.history.discard(path := _get_parent(path))

    def remove(self, path: str) -> None:
        if self.get_entry(path) is not None or path in self._children:
            self.put(path, Entry("removed"))

    def _link_to_ancestors(self, path: str) -> None:
        while path != "/" and path not in (siblings := self._children.setdefault(_get_parent(path), set())):
            siblings.add(path)
            path = _get_parent(path)

    def prune_history(self) -> None:
        self.history.prune(self._entries)

    def prune(self, versions_in_use: Iterable[int]) -> None:
        """Drop the records of removals that every worker has seen, once the index has doubled in size."""
        if len(self._entries) >= self._prune_at_count:
            oldest_version = min(versions_in_use, default=self.version)
            self._entries = {
                path: entry
                for path, entry in self._entries.items()
                if entry.type != "removed"
                or entry.version > oldest_version
                or path in self.history.entries_by_path
            }
            self._prune_at_count = max(MIN_PRUNE_COUNT, 2 * len(self._entries))

    def list_changed_paths(self, version: int) -> list[str]:
        changes = takewhile(lambda item: item[1].version > version, reversed(self._entries.items()))
        return [path for path, _ in changes]

    def resolve_entry(self, path: str, version: int) -> tuple[Entry, int | None]:
        """Return the entry that a view of `version` sees, and the version that replaces it, if any."""
        return self.history.resolve(path, self._entries.get(path) or Entry("removed"), version)


def encode_entries(entries: Iterable[tuple[str, Entry, int]]) -> tuple[list[tuple[object, ...]], list[Js]]:
    """Encode each path and entry for a worker that has the path's content as of the given version.

    Return the rows and the blobs that they index. A row is `(path, "removed")`, `(path, "directory")`,
    `(path, "link", target)` or `(path, "file", mode, mtime_ms, blob_index, start, size, unchanged_size)`.
    """
    rows: list[tuple[object, ...]] = []
    blob_indexes: dict[Segment, int] = {}
    for path, entry, version in entries:
        if (content := entry.content) is not None:
            blob_index = blob_indexes.setdefault(content.segment, len(blob_indexes))
            location = (blob_index, content.start, content.size, content.get_unchanged_size(version))
            rows.append((path, "file", entry.mode, entry.mtime_ms, *location))
        else:
            rows.append((path, "link", entry.target) if entry.type == "link" else (path, entry.type))
    return rows, [segment.blob for segment in blob_indexes]
