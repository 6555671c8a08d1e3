"""Byte-compiles for Pyodide's Python version, which may differ from the host's."""

import importlib.metadata
import marshal
from compression import zstd
from pathlib import Path
from tempfile import TemporaryDirectory

from offmain._module_archive import ARCHIVE_NAME

from .archives import Files, add_prefix, create_zip, extract_subtree, read_zip, write_files
from .pyodide_core import PYTHON_VERSION
from .subprocesses import run_uv

# Runs `pyodide py-compile` from the host's installation. SOURCE_DATE_EPOCH makes its output reproducible.
PY_COMPILE_SCRIPT = """
import os, sys
os.environ["SOURCE_DATE_EPOCH"] = "315532800"
sys.path += sys.argv[2:]
from pyodide_build.cli.py_compile import main
main(["--silent", "--compression-level=0", sys.argv[1]])
"""
# Unpacking a wheel changes modification times, so Python must validate by hash. As with pip, a file that
# does not compile is skipped, because it may be a template. Test directories are large and rarely imported.
COMPILE_ALL_SCRIPT = """
import compileall, os, py_compile, re, sys
os.chdir(sys.argv[1])
mode = py_compile.PycInvalidationMode.CHECKED_HASH
compileall.compile_dir(".", quiet=2, rx=re.compile(r"\\btests\\b"), invalidation_mode=mode)
"""
UNARCHIVED_MODULES = ("offmain/__init__.pyc", "offmain/_module_archive.pyc")


def replace_sources_with_bytecode(files: Files, install_directory: str) -> Files:
    """Replace each .py file with a .pyc file whose `co_filename` is under `install_directory`."""
    with TemporaryDirectory() as temp_directory:
        archive_path = Path(temp_directory, "sources.zip")
        archive_path.write_bytes(create_zip(add_prefix(install_directory, files)))
        site_directory = str(importlib.metadata.distribution("pyodide-build").locate_file(""))
        # Column ranges are a fifth of a .pyc file, and a traceback cannot use them without the source.
        _run_python("-X", "no_debug_ranges", "-c", PY_COMPILE_SCRIPT, archive_path, site_directory)
        return extract_subtree(install_directory, read_zip(archive_path.read_bytes()))


def archive_modules(files: Files) -> Files:
    """Move offmain's .pyc files into the archive that `offmain._module_archive` imports them from."""
    modules = {
        path: data
        for path, data in sorted(files.items())
        if path.endswith(".pyc") and path not in UNARCHIVED_MODULES
    }
    # Version 2 does not record reference counts, and is therefore reproducible.
    archive = zstd.compress(marshal.dumps(modules, 2), level=19)
    return {path: files[path] for path in files.keys() - modules.keys()} | {
        f"offmain/{ARCHIVE_NAME}": archive
    }


def add_bytecode_cache(files: Files) -> Files:
    """Add `__pycache__` directories and keep the sources, which tracebacks and some libraries read.

    pyodide-build has no such mode: it always removes the sources.
    """
    with TemporaryDirectory() as temp_directory:
        root = Path(temp_directory)
        write_files(root, {path: data for path, data in files.items() if path.endswith(".py")})
        _run_python("-c", COMPILE_ALL_SCRIPT, root)
        return files | {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.pyc")}


def _run_python(*arguments: str | Path) -> None:
    command = ("tool", "run", f"--python={PYTHON_VERSION}", "python", "-I", *arguments)
    run_uv(*command, action=f"byte-compile for Python {PYTHON_VERSION}")
