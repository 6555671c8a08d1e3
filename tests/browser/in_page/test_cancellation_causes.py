"""Every cause of cancellation has the same effect, on a page that is not cross-origin isolated."""

import asyncio
import re
import time
from collections.abc import Callable

import js
from pyodide.http import pyfetch

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    create_pool_getter,
    get_worker_id,
    ignore_cancellation,
    pop_events,
    record_event,
    spin_with_cleanup,
    wait_forever,
    wait_until_started,
    work_until_cancel_requested,
)
from support import cases, expect_logged, raises, wait_until, with_timeout

get_pool = create_pool_getter()


async def cancel_by_method(task: Callable) -> offmain.Future:
    future = await wait_until_started(get_pool().submit(task))
    assert future.cancel("enough")
    assert (future.cancelled(), future.state) == (True, "cancelled")
    with raises(asyncio.CancelledError, "enough"):
        await future
    return future


async def cancel_by_newer_task(task: Callable) -> offmain.Future:
    search = get_pool().options(supersedes="search")
    future = await wait_until_started(search.submit(task))
    newer = search.submit(abs, -1)
    assert isinstance(future.exception(), offmain.Superseded)
    assert await newer == 1
    return future


async def cancel_by_supersede(task: Callable) -> offmain.Future:
    future = await wait_until_started(get_pool().options(supersedes="search").submit(task))
    get_pool().supersede("search")
    assert isinstance(future.exception(), offmain.Superseded)
    return future


async def cancel_by_timeout_option(task: Callable, option: str) -> offmain.Future:
    future = get_pool().options(**{option: 0.5}).submit(task)
    with raises(offmain.DeadlineExceeded, f"The {option} of 0.5 s"):
        await future
    assert future.state == "timed-out"
    return future


async def cancel_by_timeout(task: Callable) -> offmain.Future:
    return await cancel_by_timeout_option(task, "timeout")


async def cancel_by_run_timeout(task: Callable) -> offmain.Future:
    return await cancel_by_timeout_option(task, "run_timeout")


async def cancel_by_signal(task: Callable) -> offmain.Future:
    controller = js.AbortController.new()
    future = await wait_until_started(get_pool().options(signal=controller.signal).submit(task))
    controller.abort("the user left")
    with raises(offmain.Aborted, "the user left"):
        await future
    return future


async def cancel_by_asyncio_timeout(task: Callable) -> offmain.Future:
    future = await wait_until_started(get_pool().submit(task))
    with raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await future
    return future


async def cancel_by_awaiting_task(task: Callable) -> offmain.Future:
    running, run = asyncio.Event(), None

    async def caller() -> None:
        nonlocal run
        run = get_pool().options(on_progress=lambda _: running.set()).run(task)
        await run

    waiter = asyncio.create_task(caller())
    await running.wait()
    waiter.cancel()
    with raises(asyncio.CancelledError):
        await waiter
    return run


@cases(
    cancel_by_method,
    cancel_by_newer_task,
    cancel_by_supersede,
    cancel_by_timeout,
    cancel_by_run_timeout,
    cancel_by_signal,
    cancel_by_asyncio_timeout,
    cancel_by_awaiting_task,
)
async def test_cancelled_task_cleans_up_and_its_worker_is_reused(cause: Callable) -> None:
    worker = await get_pool().run(get_worker_id)
    for task in (spin_with_cleanup, wait_forever):
        future = await cause(task)
        assert await future.stopped() == "stopped"
        assert await get_pool().run(pop_events) == ["cleaned up"]
    assert await get_pool().run(get_worker_id) == worker
    assert [*js.probe.errors, *js.probe.warnings] == []


async def test_close_with_cancel_cancels_running_and_queued_tasks() -> None:
    local_pool = offmain.Pool(workers=1, kill_after=20)
    running, queued = (
        await wait_until_started(local_pool.submit(spin_with_cleanup)),
        local_pool.submit(spin_with_cleanup),
    )
    await local_pool.close(cancel=True)
    assert [type(future.exception()) for future in (running, queued)] == [offmain.PoolClosed] * 2
    assert [await running.stopped(), await queued.stopped()] == ["stopped", "not-started"]


async def test_a_queued_task_is_removed() -> None:
    blocker, queued = (
        await wait_until_started(get_pool().submit(spin_with_cleanup)),
        get_pool().submit(record_event, "ran"),
    )
    queued.cancel()
    assert (await queued.stopped(), get_pool().stats().queued) == ("not-started", 0)
    await cancel_and_wait(blocker)
    assert await get_pool().run(pop_events) == ["cleaned up"]


async def test_worker_is_busy_until_a_cancelled_task_ends_and_the_stale_result_is_ignored() -> None:
    def finish_late() -> str:
        work_until_cancel_requested()
        record_event("finished")
        return "late"

    await get_pool().ready()
    stale_count = get_pool().stats().stale_responses
    late = get_pool().options(timeout=0.3, interrupt=False).submit(finish_late)
    next_future = get_pool().submit(pop_events)
    with raises(offmain.DeadlineExceeded):
        await late
    assert (get_pool().stats().workers["stopping"], next_future.state) == (1, "queued")
    assert await late.stopped() == "finished"
    assert await next_future == ["finished"]
    assert (late.state, get_pool().stats().stale_responses) == ("timed-out", stale_count + 1)


async def test_an_error_during_clean_up_is_logged() -> None:
    def fail_to_clean_up() -> None:
        try:
            spin_with_cleanup()
        finally:
            pop_events()
            raise OSError("the clean-up broke")

    with expect_logged() as logged:
        future = get_pool().submit(fail_to_clean_up)
        assert await cancel_and_wait(future) == "finished"
    assert future.cancelled()
    assert ["the clean-up broke" in text for text in logged] == [True]


async def test_run_timeout_excludes_boot_and_queue_time() -> None:
    async with offmain.Pool(workers=1, initializer=time.sleep, initargs=[0.6]) as cold:
        limited = cold.options(run_timeout=0.5)
        assert await limited.run(abs, -1) == 1
        assert await asyncio.gather(cold.submit(time.sleep, 0.6), limited.submit(abs, -2)) == [None, 2]


def sleep_long(_url: str) -> None:
    time.sleep(600)


def backtrack(_url: str) -> None:
    re.match(r"(a+)+$", "a" * 64 + "b")


async def fetch_forever(url: str) -> None:
    await pyfetch(url)


def block_on_request(url: str) -> None:
    request = js.XMLHttpRequest.new()
    request.open("GET", url, False)
    request.send()


def suppress_cancellation(_url: str) -> None:
    ignore_cancellation()


@cases(
    (sleep_long, "stopped"),
    (backtrack, "stopped"),
    (fetch_forever, "stopped"),
    (block_on_request, "killed"),
    (suppress_cancellation, "killed"),
)
@with_timeout(15)
async def test_blocked_task_is_interrupted_or_killed_at_its_timeout(case: tuple) -> None:
    task, release = case
    worker = await get_pool().run(get_worker_id)
    limited = get_pool().options(timeout=0.3, kill_after=0.2 if release == "killed" else 20)
    future = limited.submit(task, f"{js.location.origin}/stalled=*.html/blank.html?{task.__name__}")
    queued = get_pool().submit(get_worker_id)
    with raises(offmain.DeadlineExceeded):
        await future
    assert await future.stopped() == release
    assert (await queued == worker) == (release == "stopped")
    await wait_until(lambda: get_pool().stats().workers["idle"] == 1)
