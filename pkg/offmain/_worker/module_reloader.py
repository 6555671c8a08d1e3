"""Unloads the user's modules when the page has edited or reloaded one of them."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from offmain._file_sync.watcher import is_within
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.introspection import is_library_file

_RUNTIME_PACKAGES = frozenset({"__main__", "offmain", "cloudpickle"})


def list_user_modules() -> dict[str, str]:
    """Map the name of each loaded module that is not an installed package to its file."""
    module_paths = {
        name: path
        for name, module in [*sys.modules.items()]
        if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str)
        and not is_library_file(path)
    }
    # An extension module cannot be imported twice, so its package stays loaded.
    pinned_packages = _RUNTIME_PACKAGES | {
        name.partition(".")[0] for name, path in module_paths.items() if path.endswith((*EXTENSION_SUFFIXES,))
    }
    return {
        name: path for name, path in module_paths.items() if name.partition(".")[0] not in pinned_packages
    }


def unload_stale_modules(changed_paths: set[str]) -> bool:
    """If a user module was loaded from one of `changed_paths`, unload all user modules and return True.

    Any of them may hold objects of the changed one, through imports that no analysis can find.
    """
    module_paths = list_user_modules()
    if not any(
        is_within(resolve(path), changed_paths)
        for path in module_paths.values()
        for resolve in (os.path.abspath, os.path.realpath)
    ):
        return False
    for name in module_paths:
        del sys.modules[name]
    for name in module_paths:
        package, _, child = name.rpartition(".")
        if package in sys.modules:  # A namespace package has no file, and stays loaded.
            vars(sys.modules[package]).pop(child, None)
    definition_store.reload_code()
    return True
