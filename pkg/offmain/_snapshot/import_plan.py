"""Decides which modules a snapshot imports."""

import ast
import json
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from itertools import groupby
from pathlib import Path
from site import getsitepackages

_DEFINITION_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.TypeAlias, ast.Pass)


def plan_imports(job_json: str) -> str:
    """Return JSON: the names to import, grouped by package, and the names that are not installed.

    A name is `module`, or `module:attribute` for `from module import attribute`.
    """
    job = json.loads(job_json)
    scanner = _LeadingImportScanner(job["sources"])
    leading_names = [*job["imports"], *scanner.scan_files(job["entryPaths"])]
    names = [*dict.fromkeys([*leading_names, *job["moduleNames"]])]
    installed_names = [name for name in names if _is_installed(get_package_name(name))]
    groups = [[*group] for _, group in groupby(installed_names, get_package_name)]
    skipped_names = [name for name in job["moduleNames"] if name not in installed_names]
    return json.dumps({"groups": groups, "skippedNames": skipped_names})


def get_package_name(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


@cache
def _is_installed(package_name: str) -> bool:
    """Return whether the package belongs to an installed distribution. Any other file may be the user's."""
    if package_name in {"offmain", *sys.stdlib_module_names}:
        return False
    site_packages = getsitepackages()[0]
    if PathFinder.find_spec(package_name, [site_packages]) is None:
        return False
    prefixes = [f"\n{package_name}{separator}".encode() for separator in "/."]
    # The distribution of that name comes first, so that the other records are rarely read.
    paths = sorted(
        Path(site_packages).glob("*.dist-info/RECORD"),
        key=lambda path: not path.parent.name.startswith(package_name),
    )
    return any(prefix in b"\n" + path.read_bytes() for path in paths for prefix in prefixes)


class _LeadingImportScanner:
    """Lists the imports that an app runs before any statement that could affect what they do."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._scanned_paths: set[str] = set()
        self._has_stopped = False

    def scan_files(self, paths: list[str]) -> Iterator[str]:
        for path in paths:
            if path in self._sources and path not in self._scanned_paths and not self._has_stopped:
                self._scanned_paths.add(path)
                try:
                    statements = ast.parse(self._sources[path]).body
                except SyntaxError, ValueError:  # Running the file reports this.
                    return
                for statement in statements:
                    if not self._has_stopped:
                        yield from self._scan_statement(statement, path)

    def _scan_statement(self, statement: ast.stmt, path: str) -> Iterator[str]:
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    yield from self._scan_import(alias.name, alias.name)
            case ast.ImportFrom(module, aliases, level):
                package_parts = path.split("/")[:-level] if level else []
                module_name = ".".join([*package_parts, *filter(None, [module])])
                for alias in aliases:
                    yield from self._scan_import(f"{module_name}.{alias.name}", f"{module_name}:{alias.name}")
            case ast.Expr(ast.Constant()):
                pass
            case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value):
                self._has_stopped = any(isinstance(node, (ast.Call, ast.Await)) for node in ast.walk(value))
            case _:
                self._has_stopped = not isinstance(statement, _DEFINITION_TYPES)

    def _scan_import(self, dotted_path: str, name: str) -> Iterator[str]:
        parts = dotted_path.split(".")
        stems = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        candidates = [f"{stem}{suffix}" for stem in stems for suffix in ("/__init__.py", ".py")]
        if own_paths := [path for path in candidates if path in self._sources]:
            yield from self.scan_files(own_paths)
        elif not self._has_stopped:
            yield name
