"""Updates an output directory that may also contain the user's files.

A record file lists the files that offmain wrote, with their hashes. No other file is replaced or removed.
"""

import json
import os
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from .archives import Files, compute_sha256
from .assets import is_asset_path
from .errors import CommandError

RECORD_FILE_NAME = ".offmain-bundle.json"


def update_output_directory(directory: Path, files: Files, retention: timedelta) -> None:
    """Write `files` in order, and remove the files of earlier bundles.

    An asset stays for `retention` after the run that supersedes it, because open tabs may still load it.
    """
    owned_hashes, superseded_times = _read_record(directory)
    hashes = {name: compute_sha256(data) for name, data in files.items()}
    changed_names = [name for name in files if _hash_file(directory / name) != hashes[name]]
    for name in changed_names:
        if name not in owned_hashes and (conflicting_path := _find_conflicting_path(directory, name)):
            raise CommandError(
                f"cannot overwrite {conflicting_path}: offmain did not write it, or it was edited since. "
                "Move it, or choose another output directory."
            )
    for name in changed_names:
        _write_atomically(directory / name, files[name])
    now = time.time()
    retained_times = {}
    for name in owned_hashes.keys() - files.keys():
        superseded_time = superseded_times.get(name, now)
        if is_asset_path(name) and now - superseded_time < retention.total_seconds():
            hashes[name], retained_times[name] = owned_hashes[name], superseded_time
        else:
            _remove_with_empty_parents(directory, name)
    record = {"sha256": hashes, "superseded_at": retained_times}
    _write_atomically(directory / RECORD_FILE_NAME, json.dumps(record, indent=1, sort_keys=True).encode())


def _read_record(directory: Path) -> tuple[dict[str, str], dict[str, float]]:
    """Return the hashes of the unedited files that earlier runs wrote, and when assets were superseded."""
    record_path = directory / RECORD_FILE_NAME
    if not record_path.exists():
        return {}, {}
    try:
        record = json.loads(record_path.read_bytes())
        hashes = dict(record["sha256"])
        superseded_times = {
            name: float(value) for name, value in dict(record.get("superseded_at", {})).items()
        }
    except (ValueError, LookupError, TypeError) as error:
        raise CommandError(
            f"{record_path} is corrupt. Remove the old bundle, or choose another output directory."
        ) from error
    owned_hashes = {
        name: sha256
        for name, sha256 in hashes.items()
        if (directory / name).resolve().is_relative_to(directory.resolve())
        and _hash_file(directory / name) == sha256
    }
    return owned_hashes, superseded_times


def _hash_file(path: Path) -> str | None:
    return compute_sha256(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _find_conflicting_path(directory: Path, name: str) -> Path | None:
    """Return `name` if it exists, or else a parent of it that is not a directory."""
    if os.path.lexists(directory / name):
        return directory / name
    parents = (directory / parent for parent in Path(name).parents)
    return next((parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()), None)


def _write_atomically(path: Path, data: bytes) -> None:
    """Write to a temporary file and rename it, so that a running server never reads a partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        temp_path.write_bytes(data)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def _remove_with_empty_parents(directory: Path, name: str) -> None:
    (directory / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (directory / parent).rmdir()
