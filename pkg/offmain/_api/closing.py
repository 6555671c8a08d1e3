"""Closes a pool or an actor from a coroutine."""

import asyncio
from typing import Any

from offmain._runtime.engine import Engine
from offmain._scheduler import Outcome

MAX_TASK_NESTING = 16
"""How many levels of `gather` and `create_task` may lie between a `close()` and the work that it admits."""


async def close_engine(engine: Engine, rejection: Outcome, cancellation: Outcome, *, cancel: bool) -> None:
    """New tasks get `rejection`. With `cancel`, or if this is cancelled, the others get `cancellation`."""
    try:
        if not cancel and engine.scheduler.rejection is None:
            await _wait_for_new_tasks()
        engine.close(rejection, cancel_with=cancellation if cancel else None)
        await engine.wait_until_closed()
    except asyncio.CancelledError:
        engine.close(rejection, cancel_with=cancellation)
        raise


async def _wait_for_new_tasks() -> None:
    """Let the asyncio tasks that were created in this turn, and those that they create, take a first step."""
    seen_tasks: set[asyncio.Task[Any] | None] = {asyncio.current_task()}
    for _ in range(MAX_TASK_NESTING):
        if (tasks := asyncio.all_tasks()) <= seen_tasks:
            return
        seen_tasks |= tasks
        await asyncio.sleep(0)
