"""Runs a console's source code in a persistent `__main__` module."""

import asyncio
import builtins
import importlib
import io
import linecache
import sys
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from inspect import CO_COROUTINE
from pathlib import Path
from traceback import StackSummary, TracebackException
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any, cast

from offmain._platform import stack_guard
from offmain._platform.ffi import create_code_runner
from offmain._protocol import messages
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.packet import Packed, load
from offmain._worker.cancellation.keyboard_interrupts import KeyboardInterrupts
from offmain._worker.invocation import await_result, invoke
from offmain._worker.outbox import Outbox
from offmain._worker.task_context import TaskContext

from .call import Outcome


class ConsoleHandler:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._main_module: ModuleType | None = None

    async def run(self, task: TaskContext) -> Outcome:
        request = messages.ConsoleRequest(*load(cast("Packed", task.payload), task.extra, False))
        if self._main_module is None:
            _write_files(definition_store.get_packet(task.definition_id).load())
            self._main_module, self._stderr = _install_main_module(), sys.stderr
        stack_guard.enforce_recursion_limit()  # An earlier run may have changed it.
        interrupts = task.keyboard_interrupts = KeyboardInterrupts()
        try:
            runner = _compile_source(request.source, request.filename)
            namespace = vars(self._main_module)
            if runner.code.co_flags & CO_COROUTINE:
                result = await await_result(interrupts.convert_cancellation(runner.run_async(namespace)))
            else:
                result = invoke(runner.run, (namespace,), {})
            text = None if result is None else invoke(repr, (result,), {})
        except BaseException as error:
            interrupts.close()
            return self._create_error_outcome(task, request, error)
        interrupts.close()
        return messages.RETURNED, self._outbox.pack(self._outbox.encoder.encode_value(text, "the result"))

    def _create_error_outcome(
        self, task: TaskContext, request: messages.ConsoleRequest, error: BaseException
    ) -> Outcome:
        error.__traceback__ = _remove_internal_frames(error.__traceback__)
        if task.cancel_reason is not None:
            if not isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
                print(_format_error(error, request), end="", file=self._stderr)  # No caller awaits it.
            return messages.CANCELLED, None
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return messages.RETURNED, self._outbox.pack(self._outbox.encoder.encode_value(None, "the result"))
        return messages.RAISED, self._outbox.pack_error(error, _format_error(error, request))


def _write_files(files: dict[str, bytes]) -> None:
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()


def _install_main_module() -> ModuleType:
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    return module


def _compile_source(source: str, filename: str) -> Any:
    """Return a compiled `CodeRunner`."""
    try:
        runner = create_code_runner(
            source,
            filename=filename,
            flags=PyCF_ALLOW_TOP_LEVEL_AWAIT,
            dont_inherit=True,
            dedent=False,
            quiet_trailing_semicolon=False,
        ).compile()
    except SyntaxError as error:
        # An error that is found after parsing takes its text from the file `filename`, if there is one.
        lines = _split_lines(source)
        if error.lineno is not None and 0 < error.lineno <= len(lines):
            error.text = lines[error.lineno - 1]
        raise error.with_traceback(None) from None
    if _is_placeholder(filename):
        _register_source(runner.code, source)
    return runner


def _is_placeholder(filename: str) -> bool:
    return filename.startswith("<") and filename.endswith(">")


def _split_lines(source: str) -> list[str]:
    return io.StringIO(source, newline=None).readlines()


def _register_source(code: CodeType, source: str) -> None:
    """Store `source` by code object, as Python's REPL does, because all runs may have one file name."""
    vars(linecache)["_register_code"](code, source, code.co_filename)


def _is_internal_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("offmain._", "_pyodide."))


def _remove_internal_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        if not _is_internal_frame(entry.tb_frame):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _format_error(error: BaseException, request: messages.ConsoleRequest) -> str:
    """Return what Python prints when `error` ends a program."""
    if isinstance(error, SystemExit):
        return "" if isinstance(error.code, int) else f"{error.code}\n"
    if not _is_placeholder(name := request.filename):  # A file of that name may have other contents.
        linecache.cache[name] = (len(request.source), None, _split_lines(request.source), name)
    report = TracebackException.from_exception(error)
    package_directory = str(Path(messages.__file__).parents[1])
    for link in (links := [report]):
        link.stack = StackSummary.from_list(
            [frame for frame in link.stack if not frame.filename.startswith(package_directory)]
        )
        links += filter(None, [link.__cause__, link.__context__, *(link.exceptions or ())])
    return "".join(report.format())
