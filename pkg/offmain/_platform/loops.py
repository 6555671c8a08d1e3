"""Adjustments to Pyodide's event loops.

Pyodide allows several event loops at once. Outside their callbacks, the running loop is either the last
one that ran or the default one, depending on the release. asyncio resumes a task only on the task's loop.
"""

import asyncio
from collections.abc import Callable
from concurrent import futures
from contextvars import Context
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any


def call_on_loop[T](loop: asyncio.AbstractEventLoop, callback: Callable[..., T], *args: object) -> T:
    """Call `callback(*args)` with `loop` as the running loop, and then restore the previous one."""
    previous_loop = asyncio._get_running_loop()
    asyncio._set_running_loop(loop)
    try:
        return callback(*args)
    finally:
        asyncio._set_running_loop(previous_loop)


@cache
def install_run_in_executor() -> None:
    """Make `loop.run_in_executor` submit to its executor. Pyodide's ignores it and calls the function."""
    loop_class: Any = import_module("pyodide.webloop").WebLoop
    call_directly = loop_class.run_in_executor

    def run_in_executor(
        self: asyncio.AbstractEventLoop, executor: Any, func: Callable[..., object], *args: object
    ) -> Any:
        # Pyodide cannot start a thread.
        if executor is None or isinstance(executor, futures.ThreadPoolExecutor):
            return call_directly(self, executor, func, *args)
        return asyncio.wrap_future(executor.submit(func, *args), loop=self)

    loop_class.run_in_executor = run_in_executor


@dataclass(frozen=True, slots=True)
class LoopContext:
    """A substitute for `context` whose `run` also sets the running loop."""

    loop: asyncio.AbstractEventLoop
    context: Context

    def run(self, callback: Callable[..., object], /, *args: object) -> None:
        call_on_loop(self.loop, self.context.run, callback, *args)
