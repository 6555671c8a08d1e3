"""No task outcome leaks a timer, listener, proxy, payload or worker."""

import asyncio
import gc
import os
import weakref
from collections.abc import Awaitable

import js

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    ignore_cancellation,
    spin_with_cleanup,
    wait_forever,
    wait_until_started,
)
from leak_tracker import assert_no_leaks
from support import ENGINE, cases, raises, wait_until


async def test_one_signal_for_a_thousand_tasks_uses_one_listener() -> None:
    async with assert_no_leaks() as tracker, offmain.Pool(workers=1) as pool:
        await pool.run(abs, 0)
        idle_counts, controller = tracker.get_counts(), js.AbortController.new()
        view = pool.options(signal=controller.signal, timeout=600)
        futures = [view.submit(abs, -number) for number in range(1000)]
        busy = tracker.get_counts()
        assert (busy["listeners"], busy["timers"]) == (idle_counts["listeners"] + 1, 1)
        assert await asyncio.gather(*futures) == [*range(1000)]
        assert tracker.get_counts() == idle_counts
        controller.abort()
        assert {future.state for future in futures} == {"completed"}


async def test_no_outcome_leaks_a_resource() -> None:
    async with assert_no_leaks() as tracker, offmain.Pool(workers=1) as pool:
        await pool.run(abs, 0)
        idle_counts, controller = tracker.get_counts(), js.AbortController.new()
        view = pool.options(signal=controller.signal, timeout=600, run_timeout=600, kill_after=600)
        futures = [
            view.submit(int, "not a number"),
            view.submit(os._exit, 1),
            view.options(run_timeout=0.05).submit(spin_with_cleanup),
            view.options(timeout=0.01).submit(spin_with_cleanup),
            view.options(run_timeout=0.2, kill_after=0.1).submit(ignore_cancellation),
            view.options(supersedes="key").submit(spin_with_cleanup),
            view.options(supersedes="key").submit(abs, 1),
        ]
        await cancel_and_wait(view.submit(wait_forever))
        futures.append(await wait_until_started(view.submit(spin_with_cleanup)))
        controller.abort()
        await asyncio.gather(*futures, return_exceptions=True)
        await asyncio.gather(*(future.stopped() for future in futures))
        await pool.run(abs, 0)
        assert tracker.get_counts() == idle_counts


@cases("booting", "busy", "uncancellable")
async def test_close_with_cancel_leaks_nothing(state: str) -> None:
    async with assert_no_leaks() as tracker:
        pool = offmain.Pool(workers=1, timeout=600, kill_after=0.2)
        futures = [
            pool.submit(ignore_cancellation if state == "uncancellable" else spin_with_cleanup)
            for _ in range(3)
        ]
        if state != "booting":
            await wait_until_started(futures[0])
        await pool.close(cancel=True)
        if state == "booting" and ENGINE == "webkit":  # There a starting worker is terminated afterwards.
            await wait_until(lambda: "workers" not in tracker.get_counts())


async def test_worker_frees_the_context_of_a_cancelled_task() -> None:
    def count_task_contexts() -> int:
        import gc

        from offmain._worker.task_context import TaskContext

        gc.collect()
        return sum(type(value) is TaskContext for value in gc.get_objects())

    async with offmain.Pool(workers=1) as pool:
        for task in (spin_with_cleanup, wait_forever) * 5:
            await cancel_and_wait(pool.submit(task))
        assert await wait_until(lambda: is_one(pool.run(count_task_contexts)))


async def is_one(count: Awaitable[int]) -> bool:
    return await count == 1


def fail_at_first_item():
    raise LookupError
    yield


@cases(
    lambda pool: pool.stream(fail_at_first_item),
    lambda pool: pool.map(int, ["x"]),
    lambda pool: pool.options(timeout=0).map(abs, [1]),
)
async def test_a_map_or_a_stream_that_raised_is_collected(start):
    async def read(results):
        with raises(Exception):
            await anext(results)
        return weakref.ref(results)

    async with offmain.Pool(1) as pool:
        results = await read(start(pool))
        await asyncio.sleep(0)
        gc.collect()
        assert results() is None


async def test_a_closed_pool_is_collected_though_its_callback_refers_to_it():
    async def use():
        async with offmain.Pool(1, on_metric=lambda _: (pool, actor)) as pool:
            actor = await pool.actor(dict)
        return weakref.ref(pool), weakref.ref(actor)

    references = await use()
    await asyncio.sleep(0)
    gc.collect()
    assert [reference() for reference in references] == [None, None]


async def test_closing_at_any_moment_of_a_boot_leaks_nothing_and_does_not_crash_the_page() -> None:
    async with assert_no_leaks() as tracker:
        for delay_ms in range(0, 200, 5):
            pool = offmain.Pool(workers=1)
            future = pool.submit(abs, 1)
            await asyncio.sleep(delay_ms / 1000)
            await pool.close(cancel=True)
            await asyncio.gather(future, return_exceptions=True)
        await wait_until(lambda: "workers" not in tracker.get_counts())
