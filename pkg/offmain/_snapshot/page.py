"""The page's side of snapshots: its own start, and what it tells the boot cache about a pool."""

import json
import os

from offmain._platform.ffi import Js, pyodide_js

from .entropy import reseed_generators
from .import_recorder import ImportRecorder

_initial_environment: dict[str, str] = {}
"""Empty unless offmain's loader started this interpreter."""


def start_page(on_import: Js) -> ImportRecorder:
    """The loader calls this before any user code."""
    reseed_generators()
    _initial_environment.update(os.environ)
    return ImportRecorder(_initial_environment, on_import)


def describe_startup(pool_id: int, worker_url: str, packages: list[str], preload: list[str]) -> str:
    """Return JSON that selects a worker's snapshot. `web/snapshot/boot-cache.js` reads it."""
    environment = dict(os.environ)
    changed_names = sorted(
        name
        for name in environment | _initial_environment
        if environment.get(name) != _initial_environment.get(name)
    )
    startup = {
        "poolId": pool_id,
        "workerUrl": worker_url,
        "packages": [name for name in packages if not hasattr(pyodide_js.loadedPackages, name)],
        "preload": preload,
        "environment": environment,
        "environmentChanges": {name: environment.get(name) for name in changed_names},
    }
    return json.dumps(startup)
