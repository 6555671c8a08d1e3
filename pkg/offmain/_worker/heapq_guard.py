"""Prevents `heapq` from changing a shared list. Its C functions bypass the methods of a list subclass."""

import heapq
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from offmain._serialization.read_only import ReadOnlyList, reject_write


def _guard_unary(function: Callable[..., Any]) -> Callable[..., Any]:
    def call_unless_shared(heap: Any, /) -> Any:
        return reject_write(heap) if type(heap) is ReadOnlyList else function(heap)

    return call_unless_shared


def _guard_binary(function: Callable[..., Any]) -> Callable[..., Any]:
    def call_unless_shared(heap: Any, item: Any, /) -> Any:
        return reject_write(heap) if type(heap) is ReadOnlyList else function(heap, item)

    return call_unless_shared


_GUARDS = {
    **dict.fromkeys(("heapify", "heappop"), _guard_unary),
    **dict.fromkeys(("heappush", "heappushpop", "heapreplace"), _guard_binary),
}


def install_heapq_guard() -> None:
    """Call this before any user code can bind the original functions."""
    for min_heap_name, guard in _GUARDS.items():
        for name in (min_heap_name, f"{min_heap_name}_max"):
            function = getattr(heapq, name)
            guarded = wraps(function)(guard(function))
            for module in (heapq, sys.modules[function.__module__]):
                setattr(module, name, guarded)
