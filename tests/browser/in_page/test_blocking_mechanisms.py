"""Each mechanism by which a task blocks for the page's reply, alone."""

import asyncio

import js

import offmain
from offmain._platform import interrupt_flags
from support import cases, raises

HOSTING = "isolated"
MECHANISMS = ("shared-memory", "jspi", "blob-url")
POOLS = {}


async def get_pool(mechanism):
    """The pool may use only `mechanism`."""
    if mechanism not in POOLS:
        interrupt_flags.MECHANISMS = (mechanism,)
        POOLS[mechanism] = offmain.Pool(workers=1, kill_after=20)
        await POOLS[mechanism].ready()
    return POOLS[mechanism]


async def list_pools():
    has_jspi = hasattr(js.WebAssembly, "Suspending")
    return [await get_pool(mechanism) for mechanism in MECHANISMS if has_jspi or mechanism != "jspi"]


def call(function, *args):
    return function(*args)


async def echo_later(value):
    await asyncio.sleep(0.02)
    return value


@cases(0, 5000, 1_000_000)
async def test_reply_arrives_intact(size):
    data = (bytes(range(256)) * size)[:size]
    for pool in await list_pools():
        assert await pool.run(call, offmain.callback(echo_later), data) == data


async def test_waiting_task_times_out_and_a_late_reply_reaches_no_later_task():
    async def reply_despite_cancellation():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "late"

    for pool in await list_pools():
        future = pool.options(run_timeout=0.3).submit(call, offmain.callback(reply_despite_cancellation))
        with raises(offmain.DeadlineExceeded):
            await future
        assert await future.stopped() == "stopped"
        assert await pool.run(call, offmain.callback(echo_later), "next") == "next"


async def test_waiting_task_sleeps():
    def count_calls_while_waiting(handle):
        import sys

        events = []
        sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame.f_code.co_name))
        handle(0.5)
        sys.setprofile(None)
        return events.count("_wait_for_reply")

    for pool in await list_pools():
        assert 0 < await pool.run(count_calls_while_waiting, offmain.callback(asyncio.sleep)) < 200


async def test_suspension_ends_if_it_is_woken_in_the_next_microtask():
    """Pyodide starts a timer's handler there, if it was due together with the task's own callback."""

    def suspend_and_wake():
        from pyodide.ffi import create_once_callable

        from offmain._worker.task_context import get_active_task

        suspender = get_active_task().services.interrupter.suspender
        if can_suspend := suspender.can_suspend():
            js.queueMicrotask(create_once_callable(suspender.wake))
            suspender.wait(0.01)
        return can_suspend

    pool = await get_pool("jspi")
    assert await pool.options(timeout=10).run(suspend_and_wake) == hasattr(js.WebAssembly, "Suspending")


async def test_other_coroutines_do_not_run_during_a_blocking_call():
    async def task(handle):
        events = []
        asyncio.get_running_loop().call_soon(events.append, "callback")
        events.append(handle("reply"))
        await asyncio.sleep(0.01)
        return events

    for pool in await list_pools():
        assert await pool.run(task, offmain.callback(echo_later)) == ["reply", "callback"]


async def test_javascript_result_needs_a_message():
    async def task(handle):
        try:
            handle()
        except offmain.SerializationError as error:
            return "call_async" in str(error), (await handle.call_async()).byteLength

    pool = await get_pool("shared-memory")
    assert await pool.run(task, offmain.callback(lambda: js.ArrayBuffer.new(8))) == (True, 8)

    def raise_javascript_value():
        raise ValueError(js.ArrayBuffer.new(8))

    with raises(offmain.SerializationError, "call_async"):
        await pool.run(call, offmain.callback(raise_javascript_value))
