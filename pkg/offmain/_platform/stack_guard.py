"""Turns a stack overflow, which crashes Pyodide, into a `RecursionError`.

CPython checks the stack in WebAssembly's memory, but the browser's native stack overflows first.
"""

import sys
import traceback
from collections.abc import Callable

from .ffi import IN_PYODIDE
from .pyodide_internals import get_stack_functions, set_remaining_recursion_depth

MAX_STACK_BYTES = 256 * 1024
"""Enough to pickle about 1,300 nested lists or 350 nested objects, in any engine's worker."""
DEFAULT_RECURSION_LIMIT = 1000

_is_limited = False


def call_with_stack_limit[A, B](function: Callable[[A, B], object], first: A, second: B) -> None:
    """Call `function(first, second)` with at most MAX_STACK_BYTES of stack. Nested calls share the limit."""
    global _is_limited  # noqa: PLW0603
    if _is_limited or (functions := get_stack_functions()) is None:
        function(first, second)
        return
    state = functions.get_thread_state()
    functions.set_protection(state, functions.get_stack_pointer() - MAX_STACK_BYTES, MAX_STACK_BYTES)
    _is_limited = True
    try:
        function(first, second)
    finally:
        _is_limited = False
        functions.reset_protection(state)


def enforce_recursion_limit() -> None:
    """Make the recursion limit effective on the current stack.

    With JSPI, Pyodide gives each new stack the remaining depth of the default limit, whatever the limit is.
    """
    if IN_PYODIDE:
        # The 1 is the frame of the function that is called.
        depth = sum(1 for _ in traceback.walk_stack(sys._getframe())) + 1
        set_remaining_recursion_depth(sys.getrecursionlimit() - depth)


def set_recursion_limit(limit: int) -> None:
    enforce_recursion_limit()
    sys.setrecursionlimit(limit)
