"""A worker's `sys.stdout` and `sys.stderr`."""

import codecs
import io
import os
import sys
from collections.abc import Buffer
from contextlib import redirect_stderr
from typing import Any, override

from .progress_reporter import ProgressReporter


def replace_output_streams(reporter: ProgressReporter) -> None:
    stderr, print_error = sys.stderr, sys.excepthook
    device = os.fstat(stderr.fileno()).st_rdev

    def print_exception(*details: Any) -> None:
        """Pyodide formats an error for JavaScript by printing it while file descriptor 2 is redirected."""
        is_redirected = os.fstat(stderr.fileno()).st_rdev != device
        with redirect_stderr(stderr if is_redirected else sys.stderr):
            print_error(*details)

    sys.stdout, sys.stderr = OutputStream("stdout", reporter), OutputStream("stderr", reporter)
    sys.excepthook = print_exception


class _OutputBytes(io.RawIOBase):
    def __init__(self, text: OutputStream) -> None:
        self._text = text
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    @override
    def writable(self) -> bool:
        return True

    @override
    def write(self, data: Buffer, /) -> int:
        self._text.write(self._decode(data))
        return memoryview(data).nbytes

    @override
    def flush(self) -> None:
        self._text.flush()


class OutputStream(io.TextIOBase):
    """Replaces `sys.stdout` or `sys.stderr`."""

    encoding = "utf-8"

    def __init__(self, stream: str, reporter: ProgressReporter) -> None:
        self.name = f"<{stream}>"
        self.buffer = _OutputBytes(self)
        self._stream = stream
        self._reporter = reporter

    @override
    def writable(self) -> bool:
        return True

    def reconfigure(self, **_settings: object) -> None:
        """Do nothing. Scripts call this to select UTF-8 or line buffering, which are the defaults."""

    @override
    def write(self, text: str, /) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            self._reporter.write_output(self._stream, text)
        return len(text)

    @override
    def flush(self) -> None:
        self._reporter.flush_output()
