"""Makes packages that a snapshot imported behave as if this worker had imported them."""

import builtins
import heapq
import logging
import os
import sys
import time
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any

from offmain._platform.ffi import bridge

_aliases: list[tuple[dict[str, Any], str, object, str]] = []
"""A namespace and a name in it, with the module and attribute from which that name was bound."""
_packages: set[str] = set()
"""The top-level names of the installed packages that the snapshot imported."""
_compiled_packages: set[str] = set()


def record_modules(modules: dict[str, ModuleType]) -> None:
    """Record `modules`, which have just been imported for a snapshot."""
    replaced_attributes = {
        heapq: heapq.__all__,
        time: ["sleep"],
        sys: ["stdin", "stdout", "stderr"],
        builtins: ["input"],
        bridge: ["run_sync"],
    }
    origins = {
        id(getattr(owner, name)): (owner, name)
        for owner, names in replaced_attributes.items()
        for name in names
    }
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    for namespace in map(vars, [*modules.values(), *handlers]):
        if not origins.keys().isdisjoint(map(id, namespace.values())):
            _aliases.extend(
                (namespace, name, *origins[id(value)])
                for name, value in namespace.items()
                if id(value) in origins
            )
    for name, module in modules.items():
        if "/site-packages/" in (path := vars(module).get("__file__") or ""):
            _packages.add(package_name := name.partition(".")[0])
            if path.endswith((*EXTENSION_SUFFIXES,)):
                _compiled_packages.add(package_name)


def rebind_aliases() -> None:
    """Update names such as that of `from time import sleep`, after the worker has replaced the originals."""
    for namespace, name, owner, attribute in _aliases:
        namespace[name] = getattr(owner, attribute)


def has_packages() -> bool:
    return bool(_packages)


def unload_changed_packages(changed_paths: Iterable[str]) -> None:
    """Unload the packages that the page has replaced or shadowed, so that a task imports the new files.

    The others may hold objects of those, so they are unloaded too unless they have an extension module,
    which cannot be imported twice.
    """
    directories = {os.path.abspath(entry) for entry in sys.path}  # noqa: PTH100
    changed_names = {
        path[len(directory) + 1 :].partition("/")[0].partition(".")[0]
        for path in changed_paths
        for directory in directories
        if path.startswith(f"{directory}/") and ("/site-packages/" in path or path.endswith(".py"))
    } & _packages
    if changed_names:
        unloaded_names = changed_names | (_packages - _compiled_packages)
        for name in [name for name in sys.modules if name.partition(".")[0] in unloaded_names]:
            del sys.modules[name]
        _packages.difference_update(unloaded_names)
