"""A bundle never deletes or overwrites a file that it did not write, and retains superseded assets."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from offmain._cli import output_directory
from offmain._cli.archives import compute_sha256
from offmain._cli.errors import CommandError
from offmain._cli.output_directory import RECORD_FILE_NAME, update_output_directory

RETENTION = timedelta(days=7)


def read_files(directory: Path) -> dict[str, bytes]:
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != RECORD_FILE_NAME)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_owned_files_are_replaced_and_removed(tmp_path: Path) -> None:
    (tmp_path / "index.html").write_bytes(b"user")
    update_output_directory(tmp_path, {"a.js": b"1", "old/b.whl": b"1"}, RETENTION)
    update_output_directory(tmp_path, {"a.js": b"2"}, RETENTION)
    assert read_files(tmp_path) == {"index.html": b"user", "a.js": b"2"}


def test_retention_starts_when_an_asset_is_superseded(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def deploy_on_day(day: int, asset_name: str) -> set[str]:
        monkeypatch.setattr(output_directory.time, "time", timedelta(days=day).total_seconds)
        update_output_directory(tmp_path, {f"assets/{asset_name}/a.whl": b"1"}, RETENTION)
        return {path.name for path in tmp_path.glob("assets/*")}

    assert deploy_on_day(0, "first") == {"first"}
    assert deploy_on_day(100, "second") == {"first", "second"}
    assert deploy_on_day(106, "third") == {"first", "second", "third"}
    assert deploy_on_day(108, "second") == {"second", "third"}
    assert deploy_on_day(200, "fourth") == {"second", "fourth"}


@pytest.mark.parametrize("name", ["worker.js", "pyodide"])
def test_conflicting_user_file_fails_before_any_write(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_bytes(b"user")
    with pytest.raises(CommandError, match=f"cannot overwrite .*{name}:"):
        update_output_directory(tmp_path, {"a.js": b"1", "worker.js": b"1", "pyodide/b.whl": b"1"}, RETENTION)
    assert read_files(tmp_path) == {name: b"user"}


def test_edited_file_is_no_longer_owned(tmp_path: Path) -> None:
    update_output_directory(tmp_path, {"a.js": b"1"}, RETENTION)
    (tmp_path / "a.js").write_bytes(b"edited")
    with pytest.raises(CommandError, match="edited since"):
        update_output_directory(tmp_path, {"a.js": b"2"}, RETENTION)
    update_output_directory(tmp_path, {}, RETENTION)
    assert read_files(tmp_path) == {"a.js": b"edited"}


def test_record_cannot_claim_files_outside_the_directory(tmp_path: Path) -> None:
    (tmp_path / "user").write_bytes(b"1")
    (bundle := tmp_path / "out").mkdir()
    (bundle / RECORD_FILE_NAME).write_text(json.dumps({"sha256": {"../user": compute_sha256(b"1")}}))
    update_output_directory(bundle, {}, RETENTION)
    assert read_files(tmp_path) == {"user": b"1"}


def test_corrupt_record_is_reported(tmp_path: Path) -> None:
    (tmp_path / RECORD_FILE_NAME).write_text("{")
    with pytest.raises(CommandError, match="is corrupt"):
        update_output_directory(tmp_path, {}, RETENTION)
