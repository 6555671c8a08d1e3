"""Reads Pyodide's runtime and lock file, from a directory or from its npm package."""

import json
import shutil
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pyodide_lock import PyodideLockSpec

from .archives import Files
from .errors import CommandError
from .subprocesses import run_program

PYODIDE_VERSION = "314.0.8"
PYTHON_VERSION = "3.14"
LOCK_FILE_NAME = "pyodide-lock.json"
STDLIB_FILE_NAME = "python_stdlib.zip"
RUNTIME_FILE_NAMES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", STDLIB_FILE_NAME)


@dataclass(frozen=True)
class PyodideCore:
    version: str
    runtime_files: Files
    lock: PyodideLockSpec


def read_core(directory: Path) -> PyodideCore:
    hint = f"Set --pyodide to a directory with Pyodide {PYODIDE_VERSION}, such as node_modules/pyodide."
    lock_path = directory / LOCK_FILE_NAME
    if not lock_path.is_file():
        raise CommandError(f"{directory} is not a Pyodide directory: it has no {LOCK_FILE_NAME}. {hint}")
    try:
        lock = PyodideLockSpec.from_json(lock_path)
    except Exception as error:  # pyodide-lock has no common base class for its validation errors.
        raise CommandError(f"{lock_path} is not a Pyodide lock file ({error!r}). {hint}") from error
    if not lock.info.python.startswith(f"{PYTHON_VERSION}."):
        raise CommandError(
            f"the Pyodide in {directory} has Python {lock.info.python}, "
            f"and offmain requires {PYTHON_VERSION}. {hint}"
        )
    if missing_names := [name for name in RUNTIME_FILE_NAMES if not (directory / name).is_file()]:
        raise CommandError(f"the Pyodide in {directory} has no {', '.join(missing_names)}. {hint}")
    if not zipfile.is_zipfile(directory / STDLIB_FILE_NAME):
        raise CommandError(f"{directory / STDLIB_FILE_NAME} is not a zip file. {hint}")
    runtime_files = {name: (directory / name).read_bytes() for name in RUNTIME_FILE_NAMES}
    return PyodideCore(_read_version(directory), runtime_files, lock)


def _read_version(directory: Path) -> str:
    """Return the version in `directory`'s package.json, or PYODIDE_VERSION if it states none."""
    try:
        return str(json.loads((directory / "package.json").read_bytes())["version"])
    except OSError, ValueError, LookupError:
        return PYODIDE_VERSION


def download_core() -> PyodideCore:
    npm = shutil.which("npm")
    if npm is None:
        raise CommandError(
            "npm is needed to download Pyodide, and is not on PATH. Install it, or pass --pyodide DIR."
        )
    package = f"pyodide@{PYODIDE_VERSION}"
    with TemporaryDirectory() as temp_directory:
        options = ["--loglevel=error", f"--pack-destination={temp_directory}"]
        run_program(npm, "pack", package, *options, action=f"download {package} with npm")
        with tarfile.open(Path(temp_directory, f"pyodide-{PYODIDE_VERSION}.tgz")) as archive:
            archive.extractall(temp_directory, filter="data")
        return read_core(Path(temp_directory, "package"))
