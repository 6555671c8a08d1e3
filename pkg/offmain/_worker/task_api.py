"""The functions that a task may call. Outside a worker most do nothing, so a task runs anywhere."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from operator import index
from time import monotonic
from typing import IO, Any, Literal, TextIO, overload

from offmain._platform import values
from offmain._platform.ffi import IN_PYODIDE, Js, js

from .task_context import NO_STATE, get_active_task


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Report the task's progress. It is cheap enough for an inner loop."""
    if (task := get_active_task()) is not None:
        task.progress = (
            _to_builtin_number(done),
            None if total is None else _to_builtin_number(total),
            None if message is None else str(message),
        )
        task.services.report_progress(task)


def _to_builtin_number(number: Any) -> float:
    """Convert `number`, because `marshal` rejects other types, such as NumPy's."""
    return index(number) if hasattr(number, "__index__") else float(number)


def checkpoint() -> None:
    """Raise `asyncio.CancelledError` if the task was cancelled, unless it is already handling that."""
    if (task := get_active_task()) is not None:
        task.services.check_cancellation(task, is_shield_exit=False)


@contextmanager
def shield() -> Iterator[None]:
    """Defer a cancellation until the block ends. `kill_after` still applies."""
    if (task := get_active_task()) is None:
        yield
        return
    task.shield_depth += 1
    try:
        yield
    finally:
        task.shield_depth -= 1
    task.services.check_cancellation(task, is_shield_exit=True)


def time_left() -> float | None:
    """Return the seconds until the task's `timeout` or `run_timeout` expires, or `None` if it has neither."""
    task = get_active_task()
    deadline = None if task is None else task.get_deadline()
    return None if deadline is None else max(0.0, deadline - monotonic())


def save_state(value: object) -> None:
    """Record the state from which a rerun resumes. A task that must pause is cancelled inside this call."""
    if (task := get_active_task()) is not None:
        task.services.save_state(task, value)


def saved_state(default: Any = None) -> Any:
    """Return the state that was last saved, by this run or an earlier one."""
    task = get_active_task()
    return default if task is None or task.saved_state is NO_STATE else task.saved_state


def abort_signal() -> Js:
    """Return the task's `AbortSignal`, to pass to `fetch`."""
    if (task := get_active_task()) is None:
        raise RuntimeError("offmain.abort_signal() works only inside a task that runs in a worker.")
    if task.abort_controller is None:
        task.abort_controller = js.AbortController.new()
        # Under "auto", a task whose cancellation is deferred must be able to finish its requests.
        if task.was_interrupted or (task.cancel_reason is not None and task.interrupt is not None):
            task.abort_controller.abort()
    return task.abort_controller.signal


@overload
def open(
    blob: Js,
    mode: Literal["r", "rt"] = ...,
    encoding: str | None = ...,
    newline: str | None = ...,
    *,
    errors: str | None = ...,
) -> TextIO: ...
@overload
def open(blob: Js, mode: Literal["rb"]) -> io.BufferedReader: ...
def open(
    blob: Js,
    mode: str = "r",
    encoding: str | None = None,
    newline: str | None = None,
    *,
    errors: str | None = None,
) -> IO[Any]:
    """Read a `File` or `Blob` as built-in `open` reads a path, without loading it whole."""
    if mode not in {"r", "rt", "tr", "rb", "br"}:
        raise ValueError(f"A File can only be read, so the mode must be 'r' or 'rb', not {mode!r}.")
    if "b" in mode and (encoding, newline, errors) != (None, None, None):
        raise ValueError("Binary mode takes no encoding, newline or errors.")
    if not (IN_PYODIDE and hasattr(js, "FileReaderSync")):
        raise RuntimeError(
            "offmain.open() works only in a worker: pass the File to a task and open it there."
        )
    if not values.is_blob(blob):
        raise TypeError(f"offmain.open() takes a JavaScript File or Blob, not {type(blob).__name__}.")
    binary = io.BufferedReader(values.create_blob_reader(blob))
    if "b" in mode:
        return binary
    text = io.TextIOWrapper(binary, encoding, errors, newline)
    vars(text)["mode"] = mode
    return text
