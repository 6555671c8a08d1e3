"""Decides from a task's stack whether offmain may do its periodic work or raise a cancellation."""

import asyncio
from collections.abc import Callable
from enum import IntEnum
from inspect import CO_COROUTINE
from types import FrameType

from offmain._platform.suspension import CALLBACK_ROOT
from offmain._serialization.introspection import is_library_namespace

MONITORING_TOOL_ID = 4
"""One of the two ids that `sys.monitoring` does not reserve."""

_LOOP_MODULES = ("asyncio.", "pyodide.webloop")
_interruptible_code_ids: set[int] = set()


class FrameKind(IntEnum):
    OFFMAIN = 0
    """offmain's own code, whose state may be inconsistent."""
    UNSAFE = 1
    """The event loop, the import system or a library's import, which an exception would leave broken."""
    USER_IMPORT = 2
    """The import of a user's module. An exception makes the import fail."""
    USER = 3


def interruptible[F: Callable[..., object]](function: F) -> F:
    """Mark a function of offmain that calls user code, and in which any line may raise a cancellation."""
    _interruptible_code_ids.add(id(function.__code__))
    return function


def skip_asyncio_run_frames(frame: FrameType | None) -> FrameType | None:
    """Return the caller of `asyncio.run` or `run_until_complete`. Both clean up after an exception."""
    while frame is not None and frame.f_globals.get("__name__") in {"asyncio.runners", "pyodide.webloop"}:
        frame = frame.f_back
    return frame


def classify_stack(frame: FrameType | None) -> FrameKind:
    """Return the lowest kind among `frame` and its callers, up to the entry point of the user's code."""
    kind, is_top, is_user_import = FrameKind.USER, True, False
    while frame is not None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if id(code) in _interruptible_code_ids:
            return kind
        # The adapters wrap users' functions, and have no state that a cancellation could corrupt.
        is_internal = module.startswith("offmain._") and not module.startswith("offmain._adapters.")
        if is_internal and code.co_name != "exec_module":
            return FrameKind.OFFMAIN
        if is_internal or code.co_filename.startswith("<frozen importlib"):
            kind = min(kind, FrameKind.USER_IMPORT if is_user_import else FrameKind.UNSAFE)
        elif module.startswith(_LOOP_MODULES):
            if code is CALLBACK_ROOT and not is_top and asyncio.current_task() is not None:
                return kind  # The root of an asyncio task that the user's code started.
            # A coroutine such as `wait_for` expects an exception at its current `await`.
            if is_top or not code.co_flags & CO_COROUTINE:
                kind = FrameKind.UNSAFE
        else:
            is_user_import = code.co_name == "<module>" and not is_library_namespace(frame.f_globals)
        frame, is_top = frame.f_back, False
    return min(kind, FrameKind.UNSAFE)
