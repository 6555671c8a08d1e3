"""Validates a pool's module names, and writes its `files` to the page's file system, which workers share."""

import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from weakref import WeakKeyDictionary

from offmain._platform.ffi import Js
from offmain._runtime.engine import Engine
from offmain._validation import validate_iterable, validate_string

_RESERVED_MODULES = sys.stdlib_module_names | {"offmain", "cloudpickle", "js", "pyodide"}

_paths_by_engine = WeakKeyDictionary[Engine, set[Path]]()


def validate_module_name(name: str) -> str:
    if name in _RESERVED_MODULES:
        raise ValueError(f"The module {name!r} would shadow one that workers need. Rename its file.")
    return name


def validate_imports(imports: object) -> list[str]:
    names = [validate_string("Each of imports", name) for name in validate_iterable("imports", imports)]
    for name in names:
        if not all(map(str.isidentifier, name.split("."))):
            raise ValueError(f'Each of imports must be a module name, such as "doctool.api", not {name!r}.')
    return names


def write_files(files: Iterable[tuple[str, Js]]) -> set[Path]:
    """Write each `Uint8Array` to its relative path, and return the absolute paths.

    A file that already has that content is not written, because workers would import their modules again.
    """
    contents = {_resolve_path(name): content for name, content in files}
    changed_paths = [path for path, content in contents.items() if not _has_content(path, content)]
    for engine, paths_in_use in _paths_by_engine.items():
        if engine.scheduler.rejection is None and (conflicts := paths_in_use.intersection(changed_paths)):
            raise ValueError(
                f"files has {str(min(conflicts))!r}, to which another open pool gave different content. "
                "The pools of a page share one file system, so close that pool or use another path."
            )
    for path in changed_paths:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                contents[path].to_file(file)
        except OSError as error:
            raise ValueError(f"files has {str(path)!r}, which cannot be written: {error}") from None
    return {*contents}


def reserve_paths(engine: Engine, paths: set[Path]) -> None:
    """Keep `write_files` from changing `paths` while `engine` is open."""
    _paths_by_engine[engine] = paths


def _resolve_path(name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(
            f'Each key of files must be a relative path, such as "data/words.txt", not {name!r}.'
        )
    if path.parts[1:] == ("__init__.py",) or (len(path.parts) == 1 and path.suffix == ".py"):
        validate_module_name(path.parts[0].removesuffix(".py"))
    return Path.cwd() / path


def _has_content(path: Path, content: Js) -> bool:
    return (
        path.is_file() and path.stat().st_size == content.length and path.read_bytes() == content.to_bytes()
    )
