"""Reads changed paths of the page's file system into the index."""

# This visits thousands of files on the main thread, so paths stay plain strings.
# ruff: noqa: PTH115, PTH118, PTH123, PTH208

import os
import stat
import time
from collections.abc import Callable, Generator, Iterator

from offmain._platform.ffi import Js, bridge, js

from .index import BLOCK_BYTES, Block, Content, Entry, FileIndex, Segment
from .watcher import LIBRARY_DIRECTORIES, is_within

RACY_SECONDS = 2
"""The coarsest timestamp resolution that is expected of a mounted file system."""


def _create_blob(parts: list[Js]) -> Js:
    return js.Blob.new(bridge.to_js(parts))


class _SegmentWriter:
    """Packs small files into shared blobs, because each blob has a fixed cost in every worker.

    One live file keeps its whole segment in memory, so the first `unpacked_count` files are not packed.
    """

    def __init__(self, max_file_bytes: int, segment_bytes: int, unpacked_count: int) -> None:
        self._max_file_bytes = max_file_bytes
        self._segment_bytes = segment_bytes
        self._unpacked_count = unpacked_count
        self._segment = Segment()
        self._parts: list[Js] = []
        self._size = 0

    def write(self, data: bytes, version: int) -> Content:
        self._unpacked_count -= 1
        if self._unpacked_count >= 0 or len(data) > self._max_file_bytes:
            return Content(Segment(_create_blob([bridge.to_js(data)])), 0, len(data), version)
        content = Content(self._segment, self._size, len(data), version)
        self._parts.append(bridge.to_js(data))
        self._size += len(data)
        if self._size >= self._segment_bytes:
            self.flush()
        return content

    def flush(self) -> None:
        if self._parts:
            self._segment.blob = _create_blob(self._parts)
            self._segment, self._parts, self._size = Segment(), [], 0


class Scan:
    """One pass over changed paths. Its generators yield often, so that the caller can slice the work."""

    def __init__(self, index: FileIndex, is_included: Callable[[str], bool]) -> None:
        self._index = index
        self._is_included = is_included
        self._visited: set[str] = set()
        # Installed packages are rarely deleted in part, so they can share larger segments.
        self._library_writer = _SegmentWriter(BLOCK_BYTES, BLOCK_BYTES, unpacked_count=0)
        self._user_writer = _SegmentWriter(32 * 1024, 256 * 1024, unpacked_count=32)
        self.link_targets: set[str] = set()

    def update_path(self, path: str, offset: int | None, *, compare_stat: bool = False) -> Iterator[None]:
        """Update `path`, whose content is unchanged below `offset`, or entirely if that is `None`.

        A directory includes its descendants. With `compare_stat`, unchanged files are skipped.
        """
        pending_paths = [path]
        while pending_paths:
            if (path := pending_paths.pop()) in self._visited:
                continue
            self._visited.add(path)
            try:
                pending_paths += yield from self._update_entry(path, offset, compare_stat)
            except OSError:  # It is missing or unreadable.
                self._index.remove(path)
            yield

    def finish(self) -> None:
        self._library_writer.flush()
        self._user_writer.flush()

    def _update_entry(
        self, path: str, offset: int | None, compare_stat: bool
    ) -> Generator[None, None, list[str]]:
        """Return the children of `path` that need an update too."""
        index, previous = self._index, self._index.get_entry(path)
        status = os.lstat(path) if self._is_included(path) else None
        if status is not None and stat.S_ISDIR(status.st_mode):
            if path != "/" and (previous is None or previous.type != "directory"):
                index.put(path, Entry("directory"))
            # Sorted, so that the same packages give the same segments and thus the same snapshot key.
            return sorted(
                index.list_children(path).union(os.path.join(path, name) for name in os.listdir(path))
            )
        if status is not None and stat.S_ISLNK(status.st_mode):
            self.link_targets.add(os.path.realpath(path))
            if (target := os.readlink(path)) != (previous and previous.target):
                index.put(path, Entry("link", target=target))
        elif status is not None and stat.S_ISREG(status.st_mode):
            if not (compare_stat and previous is not None and _matches_stat(previous, status)):
                is_racy = time.time() - status.st_mtime < RACY_SECONDS
                content = None if previous is None else previous.content
                if content is None or offset is not None:
                    content = yield from self._read_content(path, status.st_size, content, offset or 0)
                mtime_ms = _get_mtime_ms(status)
                index.put(path, Entry("file", content, status.st_mode, mtime_ms, "", is_racy, status.st_size))
        else:
            index.remove(path)
        return []

    def _read_content(
        self, path: str, size: int, previous: Content | None, offset: int
    ) -> Generator[None, None, Content]:
        version = self._index.version + 1
        with open(path, "rb") as file:
            if size < BLOCK_BYTES:
                is_library = is_within(path, LIBRARY_DIRECTORIES)
                return (self._library_writer if is_library else self._user_writer).write(file.read(), version)
            blocks = [] if previous is None else previous.blocks[: min(offset, size) // BLOCK_BYTES]
            file.seek(len(blocks) * BLOCK_BYTES)
            while len(data := file.read(BLOCK_BYTES)) == BLOCK_BYTES and len(blocks) * BLOCK_BYTES < size:
                blocks.append(Block(_create_blob([bridge.to_js(data)]), version))
                yield
        blob = _create_blob([*(block.blob for block in blocks), bridge.to_js(data)])
        return Content(Segment(blob), 0, blob.size, version, blocks)


def _get_mtime_ms(status: os.stat_result) -> int:
    return status.st_mtime_ns // 1_000_000


def _matches_stat(entry: Entry, status: os.stat_result) -> bool:
    if entry.content is None or entry.is_racy:
        return False
    expected = (entry.stat_size, entry.mode, entry.mtime_ms)
    return expected == (status.st_size, status.st_mode, _get_mtime_ms(status))
