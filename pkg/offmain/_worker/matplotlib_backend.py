"""Selects matplotlib's Agg backend in a worker. Pyodide's default backend requires the page's `document`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from offmain._serialization.import_hook import add_import_observer


def install_matplotlib_backend() -> None:
    """Select Agg now if a snapshot has imported matplotlib, and otherwise when it is imported.

    Setting MPLBACKEND would not work, because each task gets the page's `os.environ`.
    """
    if (matplotlib := sys.modules.get("matplotlib")) is not None:
        matplotlib.use("agg")
    else:
        add_import_observer(lambda path: "/matplotlib/__init__." in path, _select_backend_after_import)


@contextmanager
def _select_backend_after_import(module: ModuleType) -> Iterator[None]:
    yield
    if module.__name__ == "matplotlib":
        module.use("agg")
