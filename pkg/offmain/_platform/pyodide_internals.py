"""Every use that Python makes of Pyodide's private API. `test_private_apis.py` tests each."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from .ffi import IN_PYODIDE, Js, bridge, pyodide_js

_REMAINING_DEPTH_INDEX = 8
"""The index of `py_recursion_remaining` among the words of a `PyThreadState`. The limit follows it."""
_STACK_FUNCTION_NAMES = (
    "_PyUnstable_ThreadState_SetStackProtection",
    "_PyUnstable_ThreadState_ResetStackProtection",
    "_PyThreadState_Get",
    "_emscripten_stack_get_current",
)


class StackFunctions(NamedTuple):
    set_protection: Js
    reset_protection: Js
    get_thread_state: Js
    get_stack_pointer: Js


def get_config() -> Js:
    """Return the options of `loadPyodide`, with their defaults filled in."""
    return pyodide_js._api.config


def get_heap_size() -> int:
    """Return the size of the WebAssembly memory, in bytes."""
    size: int = pyodide_js._module.HEAPU8.length
    return size


@cache
def get_stack_functions() -> StackFunctions | None:
    """Return the interpreter's C functions, or `None` if it does not export all of them.

    They are looked up on first use, because a memory snapshot cannot hold references to JavaScript.
    """
    if not IN_PYODIDE:
        return None
    functions = [getattr(pyodide_js._module, name, None) for name in _STACK_FUNCTION_NAMES]
    return None if None in functions else StackFunctions(*functions)


def set_remaining_recursion_depth(depth: int) -> None:
    """Set `py_recursion_remaining` of the current thread state, if it has the expected layout."""
    module = pyodide_js._module
    words, index = module.HEAP32, module._PyThreadState_Get() % 2**32 // 4 + _REMAINING_DEPTH_INDEX
    if words[index + 1] == sys.getrecursionlimit():
        words[index] = depth


def replace_run_sync(replacement: Callable[..., Any]) -> None:
    """Replace `run_sync` in the modules where users, `asyncio.run` and `pickle` look it up."""
    for name in ("pyodide.ffi", "pyodide.webloop", bridge.run_sync.__module__):
        vars(sys.modules[name])["run_sync"] = replacement
