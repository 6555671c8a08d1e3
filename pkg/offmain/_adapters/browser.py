"""The adapters' only access to Pyodide and the browser."""

from collections.abc import Awaitable


def can_suspend() -> bool:
    """Return whether the current stack can wait for the event loop, which requires JSPI."""
    from pyodide.ffi import can_run_sync

    return can_run_sync()


def suspend_until[T](awaitable: Awaitable[T]) -> T:
    from pyodide.ffi import run_sync

    return run_sync(awaitable)


def cpu_count() -> int:
    """Return the number of logical cores that the browser reports."""
    import js

    return int(js.navigator.hardwareConcurrency)
