"""Imports offmain's modules from the one compressed file in which a bundle stores them.

A wheel compresses each of its files separately, which nearly doubles the download.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec, SourcelessFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import override

ARCHIVE_NAME = "_modules.zst"
"""A marshalled dict from the path of each .pyc file, relative to the package's parent, to its content."""

_ARCHIVE_PATH = Path(__file__).with_name(ARCHIVE_NAME)
_SITE_PREFIX = f"{_ARCHIVE_PATH.parents[1]}/"

_unloaded_files: dict[str, bytes] = {}
"""A file is removed when it is loaded, so that a snapshot does not hold its module twice."""


def _read_archive() -> dict[str, bytes]:
    from compression import zstd

    files: dict[str, bytes] = marshal.loads(zstd.decompress(_ARCHIVE_PATH.read_bytes()))
    return files


class _ArchiveLoader(SourcelessFileLoader):
    @override
    def get_data(self, path: str) -> bytes:
        key = path.removeprefix(_SITE_PREFIX)
        return _unloaded_files.pop(key, None) or _read_archive()[key]


class _ArchiveFinder:
    def __init__(self, paths: frozenset[str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for path in (f"{stem}/__init__.pyc", f"{stem}.pyc"):
            if path in self._paths:
                loader = _ArchiveLoader(name, _SITE_PREFIX + path)
                return spec_from_file_location(name, loader.path, loader=loader)
        return None


if _ARCHIVE_PATH.exists():
    _unloaded_files |= _read_archive()
    sys.meta_path.insert(0, _ArchiveFinder(frozenset(_unloaded_files)))
