"""Cancellation of a task that is blocked in `run_sync` or `asyncio.run`, which require JSPI."""

import asyncio
import importlib
import time
from pathlib import Path

import js
from pyodide.ffi import JsException, run_sync

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    create_pool_getter,
    get_worker_id,
    pop_events,
    record_event,
    spin_with_cleanup,
    wait_forever,
)
from support import cases, only_engines, raises

get_pool = create_pool_getter()


def wait_in_run_sync():
    run_sync(wait_forever())


def wait_in_asyncio_run():
    asyncio.run(wait_forever())


def wait_in_run_until_complete():
    asyncio.get_event_loop().run_until_complete(wait_forever())


def wait_in_busy_task_group():
    async def busy():
        spin_with_cleanup()

    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(busy())
            await asyncio.Event().wait()

    asyncio.run(main())


async def wait_for_cancel_request():
    from offmain._worker.task_context import get_active_task

    offmain.progress(0)
    while get_active_task().cancel_reason is None:
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.1)
    record_event("waited")


@only_engines("chromium", "firefox")
@cases(wait_in_run_sync, wait_in_asyncio_run, wait_in_run_until_complete, wait_in_busy_task_group)
async def test_cancellation_unwinds_the_coroutine_and_then_its_caller(wait):
    def task():
        try:
            wait()
        finally:
            record_event("outer")

    async def async_task():
        try:
            wait()
        finally:
            await asyncio.sleep(0)
            record_event("outer")

    worker_id = await get_pool().run(get_worker_id)
    for function in (task, async_task):
        assert await cancel_and_wait(get_pool().submit(function)) == "stopped"
        assert await get_pool().run(pop_events) == ["cleaned up", "outer"], function
    assert await get_pool().run(get_worker_id) == worker_id


@only_engines("chromium", "firefox")
async def test_wait_for_a_pending_promise_is_cancelled():
    def task():
        offmain.progress(0)
        run_sync(js.Promise.withResolvers().promise)

    assert await cancel_and_wait(get_pool().submit(task)) == "stopped"


@only_engines("chromium", "firefox")
async def test_wait_is_not_cancelled_outside_a_safe_point():
    Path("waits_to_import.py").write_text(
        "import asyncio, builtins\nasyncio.run(builtins.wait_for_cancel_request())"
    )

    def wait_in_import():
        vars(importlib.import_module("builtins"))["wait_for_cancel_request"] = wait_for_cancel_request
        importlib.import_module("waits_to_import")
        time.sleep(60)

    def wait_in_shield():
        with offmain.shield():
            asyncio.run(wait_for_cancel_request())

    def wait_before_checkpoint():
        run_sync(wait_for_cancel_request())
        offmain.checkpoint()

    for interrupt, task in [
        ("auto", wait_in_import),
        (True, wait_in_shield),
        (False, wait_before_checkpoint),
    ]:
        assert await cancel_and_wait(get_pool().options(interrupt=interrupt).submit(task)) == "stopped"
        assert await get_pool().run(pop_events) == ["waited"], task


@only_engines("chromium", "firefox")
async def test_results_and_errors_pass_through():
    async def divide(divisor):
        await asyncio.sleep(0.05)
        return [6 // divisor]

    assert await get_pool().run(lambda: (asyncio.run(divide(2)), run_sync(js.Promise.resolve(4)))) == ([3], 4)
    with raises(ZeroDivisionError):
        await get_pool().run(lambda: asyncio.run(divide(0)))
    with raises(JsException, "refused"):
        await get_pool().run(lambda: run_sync(js.Promise.reject(js.Error.new("refused"))))


@only_engines("webkit")
async def test_run_sync_raises_pyodides_error_without_jspi():
    with raises(RuntimeError, "stack switching"):
        await get_pool().run(lambda: run_sync(js.Promise.resolve(4)))
