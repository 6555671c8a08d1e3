"""Prepares an interpreter for a snapshot. `web/worker/builder.js` calls these functions."""

import _imp
import gc
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from offmain._serialization.worker_settings import worker_settings

from . import entropy, preloaded

_JAVASCRIPT_MODULES = ("js", "pyodide_js")


class _JavaScriptImport(BaseException):
    """A package imports JavaScript, which differs between the page and workers and is not in the heap."""


class _JavaScriptBlocker:
    def __init__(self) -> None:
        self.importing_packages: set[str] = set()

    def find_spec(self, name: str, _path: object, _target: object = None) -> None:
        if name in _JAVASCRIPT_MODULES:
            # Until its import ends, a module's spec has this attribute.
            specs = [getattr(module, "__dict__", {}).get("__spec__") for module in [*sys.modules.values()]]
            self.importing_packages |= {
                spec.name for spec in specs if spec and vars(spec).get("_initializing")
            }
            raise _JavaScriptImport

    @contextmanager
    def install(self) -> Iterator[None]:
        hidden_modules = {name: sys.modules.pop(name) for name in _JAVASCRIPT_MODULES}
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.modules |= hidden_modules


def start_imports() -> None:
    """Remove the working directory from `sys.path`, to which Pyodide adds it again after a restore."""
    sys.path[:] = filter(None, sys.path)
    gc.disable()


def finish_imports() -> None:
    """What exists now lives as long as the interpreter, so later garbage collections need not mark it."""
    gc.freeze()
    gc.enable()


def apply_environment(changes_json: str) -> bool:
    """Apply the page's environment variables, where `None` removes one. Return True if any differed."""
    original = dict(os.environ)
    for name, value in json.loads(changes_json).items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    return original != dict(os.environ)


def import_group(names_json: str, is_bytecode_current: bool) -> str:
    """Import modules of one package. Return JSON that says whether a snapshot may hold the result.

    With `is_bytecode_current`, sources are not decompressed just to validate the bytecode of a bundle.
    """
    names: list[str] = json.loads(names_json)
    previous_modules = sys.modules.copy()
    blocker = _JavaScriptBlocker()
    attempted_names = []
    start_imports()
    _imp.check_hash_based_pycs = "never" if is_bytecode_current else "default"
    try:
        with blocker.install(), entropy.track_generators(), worker_settings.record_import():
            for name in names:
                module_name, _, attribute = name.partition(":")
                attempted_names.append(module_name)
                __import__(module_name, fromlist=[attribute] if attribute else [])
    except BaseException:  # The app's own import reports the error.
        is_clean, attempted_names = False, attempted_names[-1:]
    else:
        is_clean = not blocker.importing_packages
    _imp.check_hash_based_pycs = "default"
    new_modules = {
        name: module
        for name, module in sys.modules.items()
        if name not in previous_modules and issubclass(type(module), ModuleType)
    }
    preloaded.record_modules(new_modules)
    sys.stdout.flush()
    finish_imports()
    outcome = {
        "isClean": is_clean,
        "processedNames": [*attempted_names, *new_modules],
        "topLevelNames": [name for name in new_modules if "." not in name],
        "suspectNames": [*attempted_names, *blocker.importing_packages],
    }
    return json.dumps(outcome)
