"""The tasks that make several calls each. Workers import this module."""

from collections.abc import Callable, Iterable
from typing import Any

type Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
"""What `joblib.delayed(function)(*args, **kwargs)` returns."""


class ChunkCall:
    """Maps `function` over a chunk. With `unpack`, each item is a sequence of arguments."""

    def __init__(self, function: Callable[..., Any], *, unpack: bool) -> None:
        self._function = function
        self._unpack = unpack
        # The pool estimates durations by name, and reports that name in metrics.
        self.__qualname__ = getattr(function, "__qualname__", type(function).__qualname__)

    def __call__(self, chunk: Iterable[Any]) -> list[Any]:
        function = self._function
        return [function(*item) for item in chunk] if self._unpack else [function(item) for item in chunk]


def run_call(call: Call) -> Any:
    function, args, kwargs = call
    return function(*args, **kwargs)


def run_calls(calls: Iterable[Call]) -> list[Any]:
    return [run_call(call) for call in calls]
