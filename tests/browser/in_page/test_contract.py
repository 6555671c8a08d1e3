"""Invariants that span several features: task outcomes, options on maps and streams, and per-pool state."""

import asyncio
import os
import time
from contextlib import redirect_stdout
from io import StringIO

import js
from pyodide.ffi import to_js

import offmain
from busy_worker import occupy_workers
from cancellation_helpers import loop_forever, wait_until_started, work_until_cancel_requested
from support import cases, hide_page, only_engines, raises, show_page, wait_until

pool = offmain.Pool(workers=1, reserved=0, max_queued=3, kill_after=20)


def get_time(_=None):
    return time.monotonic()


def yield_time():
    yield get_time()


def yield_then_loop():
    yield 1
    loop_forever()


@cases((3, 3), (64, 8))
async def test_a_pool_has_a_worker_for_each_core_up_to_eight(case):
    cores, max_workers = case
    js.Object.defineProperty(
        js.navigator, "hardwareConcurrency", to_js({"value": cores, "configurable": True})
    )
    try:
        local_pool = offmain.Pool()
    finally:
        js.Reflect.deleteProperty(js.navigator, "hardwareConcurrency")
    with raises(ValueError, f"at most {max_workers} workers"):
        await local_pool.ready(max_workers + 1)
    await local_pool.close(cancel=True)


async def test_each_error_has_its_status_in_the_state_and_the_metric():
    lane = pool.lane("narrow", max_queued=1)
    async with occupy_workers(pool):
        futures = [
            pool.submit(id, js.document),
            pool.options(signal=js.AbortSignal.abort()).submit(int),
            lane.submit(os._exit, 1),
            lane.submit(int),
        ]
    await asyncio.wait(futures)
    assert [(future.exception().code, future.state) for future in futures] == [
        ("SERIALIZATION_FAILED", "failed"),
        ("ABORTED", "cancelled"),
        ("WORKER_LOST", "lost"),
        ("QUEUE_FULL", "rejected"),
    ]
    assert [future.metric.status for future in futures] == [future.state for future in futures]


async def test_worker_script_of_another_version_is_rejected():
    # The script's imports are relative, so they need its real base URL.
    base_url = js.URL.new("offmain/", js.location.href).href
    source = await (await js.fetch(f"{base_url}worker.js")).text()
    source = source.replace('"./', f'"{base_url}').replace(f'"{offmain.__version__}"', '"0.0.0"')
    url = js.URL.createObjectURL(js.Blob.new(js.Array.of(source), type="text/javascript"))
    local_pool = offmain.Pool(workers=1, worker_url=url)
    future = local_pool.submit(int)
    with raises(offmain.BootError, r"from offmain 0\.0\.0"):
        await future
    await local_pool.close()
    assert (future.state, (late := local_pool.submit(int)).exception().code) == ("lost", "POOL_CLOSED")
    assert late.state == "cancelled"


async def test_supersedes_key_is_scoped_to_one_pool():
    other = offmain.Pool(workers=1)
    async with occupy_workers(pool):
        future = pool.options(supersedes="key").submit(abs, -1)
        other.options(supersedes="key").submit(int)
        other.supersede("key")
        await other.close(cancel=True)
    assert await future == 1


async def test_rejected_task_does_not_detach_transferred_buffers():
    buffer = js.ArrayBuffer.new(8)
    async with occupy_workers(pool):
        admitted = [pool.submit(int) for _ in range(3)]
        with raises(offmain.QueueFull):
            await pool.submit(id, offmain.transfer(buffer))
    await asyncio.gather(*admitted)
    assert buffer.byteLength == 8


async def test_no_callback_fires_after_cancellation_and_output_goes_to_the_page():
    def report_during_cleanup():
        try:
            loop_forever()
        finally:
            offmain.progress(1)
            print("last words")

    callback_arguments = []
    view = pool.options(
        on_progress=callback_arguments.append, on_output=lambda *output: callback_arguments.append(output)
    )
    with redirect_stdout(StringIO()) as stdout:
        future = await wait_until_started(view.submit(report_during_cleanup))
        future.cancel()
        await future.stopped()
        await wait_until(stdout.getvalue)
    assert (stdout.getvalue(), callback_arguments) == ("last words\n", [(0, None, None)])


async def test_raising_the_priority_of_a_map_or_a_stream_reorders_it():
    background = pool.options(priority="background")
    async with occupy_workers(pool):
        single, mapped, streamed = (
            pool.submit(get_time),
            background.map(get_time, [0]),
            background.stream(yield_time),
        )
        assert (mapped.state, streamed.state, mapped.priority) == ("queued", "queued", "background")
        mapped.priority = streamed.priority = "user-blocking"
    assert max(*await mapped, *[item async for item in streamed]) <= await single
    assert mapped.priority == streamed.priority == "user-blocking"


async def test_map_that_times_out_in_the_queue_is_expired():
    async with occupy_workers(pool):
        waiting = pool.options(timeout=0.05).map(get_time, [0])
        with raises(offmain.DeadlineExceeded):
            await waiting
    await pool.run(get_time)
    running = pool.options(timeout=0.2).map(time.sleep, [60])
    with raises(offmain.DeadlineExceeded):
        await running
    assert (waiting.state, running.state) == ("expired", "timed-out")


async def test_signal_aborts_a_stream():
    controller = js.AbortController.new()
    items = pool.options(signal=controller.signal).stream(yield_then_loop)
    assert await anext(items) == 1
    await wait_until(lambda: items.progress)
    controller.abort()
    with raises(offmain.Aborted):
        await anext(items)
    assert await items.stopped() == "stopped"


async def test_run_timeout_applies_to_each_item_of_a_stream():
    def yield_time_left():
        time.sleep(0.5)
        yield offmain.time_left()
        yield offmain.time_left()

    before, after = [item async for item in pool.options(run_timeout=100).stream(yield_time_left)]
    assert before < after <= 100
    with raises(offmain.DeadlineExceeded):
        [item async for item in pool.options(run_timeout=0.1).stream(yield_then_loop)]


class Account:
    def __init__(self):
        self.steps = []

    def move_money(self):
        self.steps.append("debit")
        work_until_cancel_requested()
        self.steps.append("credit")

    def read(self):
        return self.steps


async def test_cancellation_neither_interrupts_an_actor_method_nor_kills_its_worker():
    async with await pool.actor(Account) as account:
        moving = await wait_until_started(account.options(kill_after=0).move_money())
        moving.cancel()
        assert await moving.stopped() == "finished"
        assert await account.read() == ["debit", "credit"]


# Hiding takes a driver, under which Firefox can deadlock as a worker starts another. See test_hosting.py.
@only_engines("chromium", "webkit")
async def test_a_pool_inside_a_worker_is_never_hidden():
    async def use_a_pool():
        async with offmain.Pool(workers=1) as inner:
            return await inner.options(when_hidden="cancel").run(abs, -1)

    await hide_page()
    try:
        assert await pool.run(use_a_pool) == 1
    finally:
        await show_page()
