"""Restores a task's classes, module globals and settings whenever the event loop resumes it."""

import asyncio
import sys

from offmain._platform import stack_guard
from offmain._serialization.worker_settings import worker_settings

from .task_context import current_task


def install_context_switch() -> None:
    run_callback = asyncio.Handle._run

    def switch_and_run(handle: asyncio.Handle) -> None:
        worker_settings.is_verified = False
        task = handle.get_context().get(current_task)
        if task is not None and task.instance is not None and task.instance.is_in_use:
            task.instance.resume()
        if sys.getrecursionlimit() != stack_guard.DEFAULT_RECURSION_LIMIT:
            stack_guard.enforce_recursion_limit()
        run_callback(handle)

    asyncio.Handle._run = switch_and_run  # type: ignore[method-assign, assignment]
