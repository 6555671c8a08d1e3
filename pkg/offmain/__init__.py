"""Run Python functions in Web Workers, and keep a Pyodide page responsive.

digits = await offmain.to_worker(pi_digits, 50_000)
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.version_info < (3, 14):  # noqa: UP036 (micropip ignores `requires-python` in a wheel given by URL)
    raise ImportError(
        f"offmain needs Python 3.14 or later, and this is {sys.version.split()[0]}. Use Pyodide 314 or later."
    )

from . import _module_archive  # noqa: F401 (in a bundle, it finds the modules below)
from ._errors import (
    Aborted,
    BootError,
    DeadlineExceeded,
    Dropped,
    Error,
    PayloadTooLarge,
    PoolClosed,
    QueueFull,
    SerializationError,
    Stopped,
    Superseded,
    TaskFailed,
    WorkerLost,
)
from ._patching import patch_all
from ._platform.ffi import IN_PYODIDE
from ._serialization.callbacks import Callback, callback
from ._serialization.handles import Shared, transfer
from ._version import __version__
from ._worker.environment import in_worker
from ._worker.task_api import (
    abort_signal,
    checkpoint,
    open,
    progress,
    save_state,
    saved_state,
    shield,
    time_left,
)

if IN_PYODIDE:
    from ._serialization.definitions.module_baselines import module_baselines

    module_baselines.install()

if TYPE_CHECKING:
    from . import debug
    from ._api.actor import Actor
    from ._api.coalescer import Coalescer
    from ._api.console import Console
    from ._api.future import Future
    from ._api.pool import Pool, to_worker
    from ._api.result_iterator import Map, Stream
    from ._api.view import View
    from ._jobs.options import Progress, TaskOptions
    from ._scheduler import Stats, TaskMetric
    from ._time_slicing.sliced import sliced
    from ._time_slicing.yielding import yield_to_browser
else:
    # Every worker imports this package, and starts sooner without the page's half of it.
    _MODULES_BY_NAME = {
        "Actor": "._api.actor",
        "Coalescer": "._api.coalescer",
        "Console": "._api.console",
        "Future": "._api.future",
        "Map": "._api.result_iterator",
        "Pool": "._api.pool",
        "Progress": "._jobs.options",
        "Stats": "._scheduler",
        "Stream": "._api.result_iterator",
        "TaskMetric": "._scheduler",
        "TaskOptions": "._jobs.options",
        "View": "._api.view",
        "sliced": "._time_slicing.sliced",
        "to_worker": "._api.pool",
        "yield_to_browser": "._time_slicing.yielding",
    }

    def __getattr__(name: str) -> object:
        if name in {"dask", "debug", "futures", "joblib", "multiprocessing"}:
            return import_module(f".{name}", __name__)
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'offmain' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(_MODULES_BY_NAME[name], __name__), name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Aborted",
    "Actor",
    "BootError",
    "Callback",
    "Coalescer",
    "Console",
    "DeadlineExceeded",
    "Dropped",
    "Error",
    "Future",
    "Map",
    "PayloadTooLarge",
    "Pool",
    "PoolClosed",
    "Progress",
    "QueueFull",
    "SerializationError",
    "Shared",
    "Stats",
    "Stopped",
    "Stream",
    "Superseded",
    "TaskFailed",
    "TaskMetric",
    "TaskOptions",
    "View",
    "WorkerLost",
    "__version__",
    "abort_signal",
    "callback",
    "checkpoint",
    "debug",
    "in_worker",
    "open",
    "patch_all",
    "progress",
    "save_state",
    "saved_state",
    "shield",
    "sliced",
    "time_left",
    "to_worker",
    "transfer",
    "yield_to_browser",
]
