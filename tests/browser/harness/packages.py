"""Creates wheels and Pyodide distributions for tests, and reads bundles."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename

from .artifacts import STOCK_PYODIDE


def write_wheel(
    directory: Path,
    name: str,
    *requirements: str,
    version: str = "1.0",
    tag: str = "py3-none-any",
    files: Mapping[str, str] | None = None,
) -> Path:
    """Write a wheel with the module `name`, whose VERSION is `version`, and with `files`."""
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    metadata += [f"Provides-Extra: {text.split("'")[-2]}" for text in requirements if "extra ==" in text]
    dist_info = f"{name}-{version}.dist-info"
    contents = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{dist_info}/METADATA": "\n".join(metadata),
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{dist_info}/RECORD": "",
        **(files or {}),
    }
    contents[f"{dist_info}/RECORD"] = "".join(f"{path},,\n" for path in contents)
    directory.mkdir(parents=True, exist_ok=True)
    wheel_path = directory / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)
    return wheel_path


def read_stock_lock() -> dict:
    return json.loads((STOCK_PYODIDE / "pyodide-lock.json").read_text())


def create_lock_entry(archive: Path, *depends: str, **fields: str) -> dict:
    """Return the lock file entry of `archive`. A zip archive needs `name` and `version` in `fields`."""
    if archive.suffix == ".whl":
        name, version, _, _ = parse_wheel_filename(archive.name)
        fields = {"name": name, "version": str(version)} | fields
    return {
        "file_name": archive.name,
        "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        "install_dir": "site",
        "imports": [],
        "depends": [*depends],
        **fields,
    }


def write_pyodide_directory(directory: Path, entries: list[dict]) -> Path:
    """Link npm's Pyodide into `directory`, with a lock file that lists only `entries`."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in "pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip":
        (directory / name).symlink_to(STOCK_PYODIDE / name)
    packages = {entry["name"].replace("_", "-").lower(): entry for entry in entries}
    (directory / "pyodide-lock.json").write_text(json.dumps(read_stock_lock() | {"packages": packages}))
    return directory


def find_asset(bundle: Path, file_name_pattern: str) -> Path:
    """Return the content-hashed file of `bundle` whose name matches."""
    [path] = [*bundle.glob(f"assets/*/{file_name_pattern}"), *bundle.glob(file_name_pattern)]
    return path
