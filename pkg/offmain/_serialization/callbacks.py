"""Handles through which a task calls a function on the page."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any, ClassVar, Self, overload
from weakref import WeakValueDictionary

from offmain._platform.ffi import IN_PYODIDE, bridge

callbacks_by_id = WeakValueDictionary[int, "Callback[..., Any]"]()
"""The live handles of this interpreter. On the page, a packet that contains a handle keeps it alive."""


class Callback[**P, T]:
    """A handle for a page function. Pass it to a task, and calling it there runs the function on the page."""

    __module__ = "offmain"
    __slots__ = ("__weakref__", "_function", "_id", "_name")

    _create_proxy: ClassVar[Callable[[int, str], Callback[..., Any]] | None] = None
    """A worker sets this to the constructor of the handles that it receives."""

    def __init__(self, function: Callable[P, T | Awaitable[T]]) -> None:
        self._function = function
        name = getattr(function, "__qualname__", None) or type(function).__qualname__
        self._register(int.from_bytes(os.urandom(8)) | 1, str(name))

    def _register(self, callback_id: int, name: str) -> None:
        self._id, self._name = callback_id, name
        callbacks_by_id[callback_id] = self

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function, and block until its result is ready."""
        result: Any = self._function(*args, **kwargs)
        if not isawaitable(result):
            return result  # type: ignore[no-any-return]
        if IN_PYODIDE and bridge.can_run_sync():
            return bridge.run_sync(result)  # type: ignore[no-any-return]
        if asyncio.iscoroutine(result):
            result.close()
        raise RuntimeError(
            f"{self!r} is asynchronous, and this caller cannot block. Use 'await callback.call_async(...)'."
        )

    async def call_async(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function, and await its result."""
        result: Any = self._function(*args, **kwargs)
        return await result if isawaitable(result) else result  # type: ignore[no-any-return]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<offmain.Callback of {self._name}>"


@overload
def callback[**P, T](fn: Callable[P, Awaitable[T]], /) -> Callback[P, T]: ...
@overload
def callback[**P, T](fn: Callable[P, T], /) -> Callback[P, T]: ...
def callback(fn: Callable[..., Any], /) -> Callback[..., Any]:
    """Return a handle through which tasks call `fn`, a `def` or an `async def`, on the page."""
    if not callable(fn):
        raise TypeError(f"callback() takes a function, not {type(fn).__name__}.")
    return fn if isinstance(fn, Callback) else Callback(fn)


def load_callback(callback_id: int, name: str) -> Callback[..., Any]:
    """Return the page's own handle, or in a worker its proxy."""
    if (handle := callbacks_by_id.get(callback_id)) is not None:
        return handle
    if Callback._create_proxy is None:
        raise LookupError(f"the callback of {name} was freed when its tasks ended")
    return Callback._create_proxy(callback_id, name)
