"""A worker's standard input, which reads lines from the running task's `on_input`."""

import builtins
import getpass
import io
import os
import sys
from collections.abc import Buffer, Callable
from contextlib import suppress
from functools import partial, wraps
from typing import IO, Any, override

from offmain._protocol import messages
from offmain._worker.page_calls import PageCaller
from offmain._worker.task_context import TaskContext, get_active_task

NO_INPUT_MESSAGE = (
    "The task read standard input, but it has no on_input option. "
    "Pass on_input, a function that takes the prompt and returns the line."
)


def _imitate_builtin(builtin: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Return `function` with the name of `builtin`. Like that, it does not bind as a class attribute."""
    return staticmethod(wraps(builtin)(function))


class _RawInput(io.RawIOBase):
    """Each read returns at most one line, so that the buffers above it do not read ahead."""

    name = "<stdin>"

    def __init__(self, read_line: Callable[[int], bytes]) -> None:
        self._read_line = read_line

    @override
    def readable(self) -> bool:
        return True

    @override
    def fileno(self) -> int:
        return 0

    @override
    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read_line(len(view))
        view[: len(data)] = data
        return len(data)


class _UnclosableReader(io.BufferedReader):
    @override
    def close(self) -> None:
        """`sys.stdin` must stay open for later tasks, although the built-in `exit` closes it."""


class StandardInput:
    def __init__(self, page_caller: PageCaller) -> None:
        self._page_caller = page_caller
        self._stream = io.TextIOWrapper(
            _UnclosableReader(_RawInput(self._read_line)), "utf-8", "replace", "\n"
        )
        self._prompt = ""
        self._reader: TaskContext | None = None
        """The last task that read, to which a partly read line in `_stream` belongs."""
        self._is_draining = self._is_redirected = False

    def install(self) -> None:
        sys.stdin = vars(sys)["__stdin__"] = self._stream
        original_input = builtins.input

        def read_input(prompt: object = "", /) -> str:
            return self._read_input(str(prompt)) if sys.stdin is self._stream else original_input(prompt)

        def read_password(prompt: str = "Password: ", stream: object = None, **_options: object) -> str:
            return read_input(prompt)

        builtins.input = _imitate_builtin(original_input, read_input)
        # The original reads /dev/tty. The page pickles it under the name of its implementation.
        for name in ("getpass", getpass.getpass.__name__):
            setattr(getpass, name, read_password)

    def redirect_descriptor(self) -> None:
        """Make `open(0)` and `os.read(0, size)` read the task's input. Only the first call has an effect.

        Pyodide's `setStdin` cannot do that, because JSPI cannot suspend below a JavaScript frame.
        """
        if self._is_redirected:
            return
        self._is_redirected = True
        original_open, original_read = builtins.open, os.read

        def open_file(file: Any, *args: Any, **kwargs: Any) -> Any:
            is_stdin = type(file) in {int, str} and file in {0, "/dev/stdin"}
            return self._open(*args, **kwargs) if is_stdin else original_open(file, *args, **kwargs)

        def read_descriptor(descriptor: int, size: int, /) -> bytes:
            return self._read_line(size) if descriptor == 0 else original_read(descriptor, size)

        builtins.open = io.open = _imitate_builtin(original_open, open_file)
        os.read = _imitate_builtin(original_read, read_descriptor)

    def _read_input(self, prompt: str) -> str:
        sys.stdout.flush()
        self._prompt = prompt
        try:
            line = self._stream.readline()
        finally:
            self._prompt = ""
        if not line:
            raise EOFError("EOF when reading a line")
        return line.removesuffix("\n")

    def _open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
    ) -> IO[Any]:
        binary = io.BufferedReader(_RawInput(self._read_line))
        return binary if "b" in mode else io.TextIOWrapper(binary, encoding, errors, newline)

    def _read_line(self, max_size: int) -> bytes:
        """Return the rest of the current line, up to `max_size` bytes, or no bytes at the end of input."""
        if self._is_draining or not max_size:
            return b""
        if (task := get_active_task()) is None or not task.options.has_input:
            raise EOFError(NO_INPUT_MESSAGE)
        if task.input_buffer is None:
            task.input_buffer = bytearray()
        if task is not self._reader:
            self._reader = task
            task.add_end_callback(partial(self._take_back_partial_line, task))
        if not (buffer := task.input_buffer):
            line: str | None = self._page_caller.call(messages.INPUT_CALLBACK_ID, (self._prompt,), {})
            if line is not None:
                buffer += line.removesuffix("\n").encode(errors="replace") + b"\n"
        size = min(buffer.find(b"\n") + 1, max_size)
        data = bytes(buffer[:size])
        del buffer[:size]
        return data

    def _take_back_partial_line(self, task: TaskContext) -> None:
        """Keep what `task` did not read from reaching a later task. A stream's next step reads it."""
        if task is self._reader and task.input_buffer is not None:
            self._reader, self._is_draining = None, True
            with suppress(ValueError):  # The task may have detached the stream's buffer.
                task.input_buffer[:0] = self._stream.read().encode()
            self._is_draining = False
