"""In-memory file trees, and their conversion to and from zip archives and directories."""

import hashlib
import io
import zipfile
from pathlib import Path

type Files = dict[str, bytes]
"""File contents by relative POSIX path."""


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def extract_subtree(prefix: str, files: Files) -> Files:
    """Return the files whose paths start with `prefix`, with `prefix` removed."""
    return {path.removeprefix(prefix): data for path, data in files.items() if path.startswith(prefix)}


def add_prefix(prefix: str, files: Files) -> Files:
    return {prefix + path: data for path, data in files.items()}


def write_files(directory: Path, files: Files) -> None:
    for path, data in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(data)


def read_zip(data: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def create_zip(files: Files) -> bytes:
    """Return a reproducible archive: equal `files` give equal bytes, and so an equal content hash."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED, compresslevel=9)
    return buffer.getvalue()
