"""Scheduling while the browser has hidden or frozen the page."""

import asyncio
import os
import time

import offmain
from support import freeze_page, hide_page, only_engines, raises, show_page, wait_until

pool = offmain.Pool(1, reserved=0)
background = pool.options(priority="background")


async def teardown():
    await show_page()


def count_up():
    """Count endlessly on the first attempt. On a later attempt, return the saved state."""
    if resumed_from := offmain.saved_state():
        return resumed_from
    step = 0
    while True:
        offmain.save_state(step := step + 1)
        time.sleep(0.002)


async def test_background_tasks_wait_the_others_run_and_all_resume_in_order():
    await pool.run(int)
    await hide_page()
    paused = [background.submit(time.monotonic) for _ in range(5)] + [
        pool.options(when_hidden="pause").submit(int)
    ]
    # Under Chromium's throttled timers, 200 calls that each needed a timer would exceed the test's timeout.
    assert [await pool.run(abs, -n) for n in range(200)] == [*range(200)]
    assert await background.options(when_hidden="run").run(abs, -1) == 1
    with raises(offmain.DeadlineExceeded):
        await background.options(timeout=0.1).run(int)
    assert {future.state for future in paused} == {"paused"}
    assert pool.stats().priorities["background"].paused == 5
    order = []
    for index, future in enumerate(paused):
        future.add_done_callback(lambda _, index=index: order.append(index))
    await show_page()
    await asyncio.gather(*paused)
    assert order == [5, 0, 1, 2, 3, 4]


async def test_when_hidden_cancel_aborts_running_and_new_tasks():
    cancel_on_hide = pool.options(when_hidden="cancel")
    running = cancel_on_hide.submit(time.sleep, 600)
    await hide_page()
    for future in (running, cancel_on_hide.submit(int)):
        with raises(offmain.Aborted, "hidden"):
            await future
    assert await running.stopped() in {"stopped", "not-started"}


async def test_long_task_pauses_and_resumes_from_its_saved_state():
    future = background.submit(count_up)
    await wait_until(lambda: future.saved_state)
    await hide_page()
    await wait_until(lambda: future.state == "paused")
    saved = future.saved_state
    assert await pool.run(abs, -1) == 1
    await show_page()
    assert (await future, future.metric.attempts) == (saved, 2)


async def test_with_retries_a_task_resumes_after_a_lost_worker():
    def crash_once():
        if (state := offmain.saved_state()) is not None:
            return state
        for step in range(100):
            offmain.save_state({"step": step})
        os._exit(1)

    assert await pool.options(retries=1).run(crash_once) == {"step": 99}


async def test_a_new_task_can_start_from_a_saved_state():
    assert await pool.options(saved_state=41).run(count_up) == 41


async def test_pool_created_while_hidden_boots_and_close_runs_paused_and_coalesced_tasks():
    await hide_page()
    async with offmain.Pool(1, boot_timeout=0.001, priority="background") as hidden_pool:
        paused, coalesced = hidden_pool.submit(abs, -1), hidden_pool.coalesce(sum, window=600).add(2)
        await hidden_pool.ready()
        assert paused.state == "paused"
    assert (paused.result(), coalesced.result(), hidden_pool.stats().restarts) == (1, 2, 0)


@only_engines("chromium")
async def test_a_freeze_during_a_boot_kills_no_worker():
    async with offmain.Pool(1, boot_timeout=3, initializer=time.sleep, initargs=[1]) as frozen:
        future = frozen.submit(abs, -1)
        await freeze_page(4)
        assert await future == 1
        assert [worker.generation for worker in frozen._engine.connections] == [1]


@only_engines("chromium")
async def test_freeze_during_cancellation_kills_no_worker():
    async def clean_up_slowly():
        try:
            offmain.progress(0)
            await asyncio.sleep(600)
        finally:
            for _ in range(10):
                await asyncio.sleep(0.1)

    future = pool.options(kill_after=3).submit(clean_up_slowly)
    await wait_until(lambda: future.progress)
    future.cancel()
    await freeze_page(4)
    assert await future.stopped() == "stopped"
