"""The pool's lifecycle, and the compatibility of its futures with asyncio."""

import asyncio
import contextvars
import gc
import inspect
import time
import warnings

import js
from pyodide.ffi import run_sync

import offmain
from support import expect_logged, only_engines, raises, wait_until

pool = offmain.Pool(1, reserved=0)


def compute_pi_digits(count):
    def arctan_of_inverse(x):
        total, power, n = 0, unit // x, 1
        while power:
            total += power // n if n % 4 == 1 else -(power // n)
            power, n = power // (x * x), n + 2
        return total

    unit = 10 ** (count + 10)
    return str(4 * (4 * arctan_of_inverse(5) - arctan_of_inverse(239)))[:count]


def double(value):
    return 2 * value


def fail():
    raise KeyError("gone")


async def test_to_worker_runs_in_a_dedicated_worker():
    assert await offmain.to_worker(lambda: js.self.constructor.name) == "DedicatedWorkerGlobalScope"
    assert await offmain.to_worker(compute_pi_digits, count=12) == "314159265358"


async def test_the_page_runs_while_a_task_is_busy():
    def busy():
        offmain.progress(1)
        while True:
            pass

    future = pool.submit(busy)
    await wait_until(lambda: future.progress)
    await asyncio.sleep(0.05)
    assert future.state == "running"
    future.cancel()


async def test_state_and_metric_follow_a_task():
    await pool.run(int)
    first, second = pool.submit(time.sleep, 0.1), pool.submit(double, b"x" * 1000)
    assert (first.state, second.state, second.metric) == ("running", "queued", None)
    await second
    metric = second.metric
    assert (second.state, metric.status, metric.kind, metric.priority) == (
        "completed",
        "completed",
        "double",
        "normal",
    )
    assert (metric.lane, metric.attempts, metric.queued_at_dispatch, metric.running_at_dispatch) == (
        None,
        1,
        0,
        0,
    )
    assert 0.09 <= first.metric.worker_duration <= metric.queue_delay + 0.01 <= metric.end_to_end + 0.01
    assert 1000 < metric.payload_bytes < 2000


async def test_futures_and_runs_work_with_asyncio():
    for call in (pool.submit, pool.run):
        assert await asyncio.gather(*(call(double, n) for n in range(3000))) == [*range(0, 6000, 2)]
        assert sorted(
            [await future for future in asyncio.as_completed([call(double, 1), call(double, 2)])]
        ) == [
            2,
            4,
        ]
        assert await asyncio.wait_for(call(double, 4), 20) == await asyncio.shield(call(double, 4)) == 8
        (error,) = await asyncio.gather(call(fail), return_exceptions=True)
        assert type(error) is KeyError
    done, _ = await asyncio.wait([pool.submit(double, 1), pool.submit(double, 2)])
    assert {future.result() for future in done} == {2, 4}


async def test_run_is_a_coroutine_and_starts_only_when_awaited():
    items = [1]
    run = pool.run(sum, items)
    assert asyncio.iscoroutine(run)
    assert inspect.iscoroutinefunction(pool.run)
    items.append(2)
    assert await run == 3
    async with asyncio.TaskGroup() as group:
        task = group.create_task(pool.run(double, 2))
    assert task.result() == 4
    with raises(KeyError):
        await asyncio.create_task(pool.run(fail))


async def test_run_passed_to_ensure_future_starts_without_an_await():
    future = asyncio.ensure_future(pool.run(double, 5))
    await wait_until(future.done)
    assert future.result() == 10


async def test_a_run_that_is_never_awaited_warns_and_one_cancelled_early_never_starts():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pool.run(double, 1)
        pool.run(double, 1).close()
        task = asyncio.create_task(pool.run(fail))
        task.cancel()
        with raises(asyncio.CancelledError):
            await task
    assert [str(warning.message) for warning in caught] == ["coroutine 'run(double)' was never awaited"]


async def test_callbacks_keep_their_context_can_be_removed_and_never_run_inside_the_caller():
    variable, calls = contextvars.ContextVar("variable"), []
    variable.set("at the call")
    future = pool.submit(time.sleep, 10)
    future.add_done_callback(lambda _: calls.append(variable.get()))
    future.add_done_callback(calls.append)
    assert future.remove_done_callback(calls.append) == 1
    variable.set("later")
    future.cancel()
    future.add_done_callback(lambda _: calls.append("added late"))
    assert calls == []
    await wait_until(lambda: len(calls) == 2)
    assert calls == ["at the call", "added late"]


async def test_callback_that_raises_does_not_block_other_callbacks():
    with expect_logged() as logged:
        future = pool.submit(double, 1)
        future.add_done_callback(lambda _: 1 / 0)
        assert await future == 2
    assert "ZeroDivisionError" in logged[0]


@only_engines("chromium", "firefox")
async def test_run_sync_works_after_an_await():
    futures = [pool.submit(double, n) for n in range(50)]
    await futures[10]
    assert run_sync(futures[11]) + run_sync(pool.run(double, 1)) == 24


async def test_unretrieved_failure_is_logged_but_unretrieved_superseded_is_not():
    with expect_logged() as logged:
        search = pool.options(supersedes="search")
        search.submit(double, 1)
        search.submit(fail)
        await pool.run(int)
        pool.supersede("search")
    assert len(logged) == 1
    assert "KeyError" in logged[0]


async def test_non_callable_is_rejected_at_submit():
    with raises(TypeError, "must be callable, not int"):
        pool.submit(double(1))


async def test_ready_starts_workers_up_to_the_pools_limit():
    async with offmain.Pool(2) as small:
        await small.ready(2)
        assert small.stats().workers == {"booting": 0, "idle": 2, "busy": 0, "stopping": 0}
        with raises(ValueError, "at most 2"):
            await small.ready(3)
    with raises(offmain.PoolClosed):
        await small.ready()


async def test_close_finishes_admitted_tasks_rejects_new_ones_and_is_idempotent():
    async with offmain.Pool(1) as closing:
        futures = [closing.submit(double, n) for n in range(5)]
    assert [future.result() for future in futures] == [0, 2, 4, 6, 8]
    with raises(offmain.PoolClosed):
        await closing.submit(double, 1)
    await closing.close()
    assert sum(closing.stats().workers.values()) == 0


async def test_exception_in_async_with_or_a_cancelled_close_cancels_all_tasks():
    with raises(KeyError):
        async with offmain.Pool(1) as first:
            futures = [first.submit(time.sleep, 100)]
            fail()
    second = offmain.Pool(1)
    futures.append(second.submit(time.sleep, 100))
    with raises(TimeoutError):
        await asyncio.wait_for(second.close(), 0.05)
    await second.close()
    assert [type(future.exception()) for future in futures] == [offmain.PoolClosed] * 2


async def test_collected_pool_finishes_its_tasks_and_terminates_its_workers():
    dropped = offmain.Pool(1)
    engine, future = dropped._engine, dropped.submit(double, 3)
    del dropped
    gc.collect()
    assert await future == 6
    await wait_until(lambda: not engine.connections)


async def test_a_pools_options_are_defaults_that_a_view_overrides():
    async with offmain.Pool(1, priority="background", timeout=30) as background_pool:
        assert 0 < await background_pool.run(offmain.time_left) <= 30
        future = background_pool.options(timeout=None).submit(offmain.time_left)
        assert (await future, future.priority) == (None, "background")


async def test_one_worker_means_one_interpreter():
    async with offmain.Pool(workers=1) as single_pool:
        await single_pool.options(priority="user-blocking").run(double, 1)
        assert sum(single_pool.stats().workers.values()) == 1
