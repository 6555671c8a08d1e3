"""Defers a cancellation until a call into an installed package returns.

Packages fill caches on first use, and a partly filled cache would affect every later task of the worker.
"""

import sys
from collections.abc import Callable
from inspect import CO_GENERATOR
from time import monotonic
from types import CodeType, FrameType
from weakref import WeakKeyDictionary

from offmain._serialization.introspection import is_library_namespace
from offmain._worker.task_context import TaskContext

from .safe_points import MONITORING_TOOL_ID

PACKAGE_CALL_TIMEOUT = 0.25
"""A longer call is taken to be the work that is being cancelled, and is interrupted."""


class PackageCallGuard:
    def __init__(self, on_return: Callable[[FrameType | None], object]) -> None:
        self._on_return = on_return
        self._deadlines = WeakKeyDictionary[TaskContext, float]()

    def install(self) -> None:
        for event in (sys.monitoring.events.PY_RETURN, sys.monitoring.events.PY_YIELD):
            sys.monitoring.register_callback(MONITORING_TOOL_ID, event, self._on_event)

    def defers_cancellation(self, task: TaskContext, frame: FrameType | None) -> bool:
        """Return True if `frame` is in a package's function. Its return then calls `on_return(caller)`."""
        code = _find_package_entry(frame)
        if code is None or monotonic() > self._deadlines.setdefault(task, monotonic() + PACKAGE_CALL_TIMEOUT):
            return False
        events = sys.monitoring.events
        yield_event = events.PY_YIELD if code.co_flags & CO_GENERATOR else 0
        sys.monitoring.set_local_events(MONITORING_TOOL_ID, code, events.PY_RETURN | yield_event)
        return True

    def _on_event(self, code: CodeType, _offset: int, _value: object) -> None:
        sys.monitoring.set_local_events(MONITORING_TOOL_ID, code, sys.monitoring.events.NO_EVENTS)
        self._on_return(sys._getframe(1).f_back)


def _find_package_entry(frame: FrameType | None) -> CodeType | None:
    """Return the outermost function of a package between `frame` and the user's code."""
    entry_code = None
    while frame is not None and is_library_namespace(namespace := frame.f_globals):
        if namespace["__name__"].startswith("offmain."):
            break
        if "/site-packages/" in (namespace.get("__file__") or ""):
            entry_code = frame.f_code
        frame = frame.f_back
    return entry_code
