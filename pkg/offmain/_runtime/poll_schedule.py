"""When to look for changes on a mount that can change without a call through Pyodide's file system."""

import sys
from time import monotonic

MAX_POLL_TIME_FRACTION = 0.05
"""While one notebook cell runs, polling takes at most this fraction of the time."""


def _get_cell_number() -> int | None:
    """Return a number that identifies the latest cell, or `None` outside an IPython kernel."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return None if get_ipython is None else getattr(get_ipython(), "execution_count", None)


class PollSchedule:
    """A poll is always due, except in a notebook, where each cell's first task triggers one.

    JupyterLite's drive answers each `stat` with a synchronous request that loads the whole file, so a poll
    costs as much as thousands of tasks. A user saves a file before running the cell that needs it.
    """

    def __init__(self) -> None:
        self._cell_number: int | None = None
        self._start_time = self._due_time = 0.0

    def is_due(self) -> bool:
        return (
            self._cell_number is None
            or self._cell_number != _get_cell_number()
            or monotonic() >= self._due_time
        )

    def record_start(self) -> None:
        self._cell_number, self._start_time = _get_cell_number(), monotonic()

    def record_end(self) -> None:
        now = monotonic()
        self._due_time = now + (now - self._start_time) / MAX_POLL_TIME_FRACTION
