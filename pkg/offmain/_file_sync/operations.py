"""The operations in which a worker reports its writes, and how the page applies them."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal

from offmain._platform.ffi import Js

type OperationType = Literal["remove", "directory", "link", "write", "append", "metadata"]
type Operation = tuple[str, OperationType, bytes | int | str | None, int, int]
"""Path, type, data, mode, modification time in nanoseconds.

The data is a link's target, a file's bytes, or the index of the attachment that holds those bytes.
"""
type WriteMode = Literal["private", "atomic", "immediate"]
"""Whether a worker reports none of its writes, all but those of an interrupted task, or all."""


def apply_operations(operations: list[Operation], extra: Js) -> list[OSError]:
    """Apply `operations`, which are sorted by path, and return the errors of those that failed."""
    removals = [operation for operation in reversed(operations) if operation[1] == "remove"]
    errors = []
    for operation in (*removals, *(operation for operation in operations if operation[1] != "remove")):
        try:
            _apply_operation(operation, extra)
        except OSError as error:
            errors.append(error)
    return errors


def _apply_operation(operation: Operation, extra: Js) -> None:
    name, operation_type, data, mode, mtime_ns = operation
    path = Path(name)
    is_directory = path.is_dir(follow_symlinks=False)
    if operation_type == "remove":
        if is_directory:
            with suppress(OSError):  # It holds files that the task did not know of, or it is in use.
                path.rmdir()
        elif os.path.lexists(path):
            path.unlink()
    elif operation_type == "directory":
        if not is_directory:
            path.unlink(missing_ok=True)
            path.mkdir(parents=True)
    elif operation_type == "metadata":
        _set_metadata(path, mode, mtime_ns)
    else:
        if is_directory:
            shutil.rmtree(path)
        elif operation_type == "link" or path.is_symlink():
            path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(data, str):
            path.symlink_to(data)
        else:
            content = extra.attachments[data] if isinstance(data, int) else data
            _write_file(path, content, is_append=operation_type == "append")
            _set_metadata(path, mode, mtime_ns)


def _write_file(path: Path, content: bytes | Js, *, is_append: bool) -> None:
    if path.exists() and not os.access(path, os.W_OK):  # The task changed the mode, or replaced the file.
        path.chmod(stat.S_IRUSR | stat.S_IWUSR)
    with path.open("ab" if is_append else "wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            content.to_file(file)  # This bypasses Python's heap, which never shrinks.


def _set_metadata(path: Path, mode: int, mtime_ns: int) -> None:
    with suppress(OSError):  # The file may be gone, or its file system may not support these.
        os.utime(path, ns=(mtime_ns, mtime_ns))
        path.chmod(stat.S_IMODE(mode))
