"""Each mechanism that interrupts synchronous Python. Only a cross-origin isolated page supports all."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import js

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    get_only_connection,
    loop_forever,
    pop_events,
    record_event,
    spin_with_cleanup,
    wait_forever,
    wait_until_started,
    work_until_cancel_requested,
)
from offmain._platform import interrupt_flags
from offmain._worker.task_context import get_active_task
from support import cases, only_engines, raises

HOSTING = "isolated"
PREFERENCE_ORDER = interrupt_flags.MECHANISMS
SUPPORTED = [
    mechanism
    for mechanism in PREFERENCE_ORDER
    if mechanism != "jspi" or hasattr(js.WebAssembly, "Suspending")
]
POOLS = {}


async def get_pool(*mechanisms: str) -> offmain.Pool:
    if mechanisms not in POOLS:
        interrupt_flags.MECHANISMS = mechanisms
        POOLS[mechanisms] = offmain.Pool(workers=1, concurrency=3, kill_after=20)
        await POOLS[mechanisms].ready()
    return POOLS[mechanisms]


async def iterate_pools() -> AsyncIterator[tuple[str, offmain.Pool]]:
    for mechanism in SUPPORTED:
        pool = await get_pool(mechanism)
        assert get_only_connection(pool).sender.interrupt_flags.mechanism == mechanism
        yield mechanism, pool
        assert pool.stats().restarts == 0


async def test_preferred_mechanism_is_selected() -> None:
    pool = await get_pool(*PREFERENCE_ORDER)
    assert get_only_connection(pool).sender.interrupt_flags.mechanism == "shared-memory"
    await pool.close()


def repeat(step: Callable, *arguments: object) -> None:
    try:
        offmain.progress(0)
        while True:
            step(*arguments)
    finally:
        record_event("cleaned up")


def sleep_long() -> None:
    repeat(time.sleep, 600)


def report_in_a_loop() -> None:
    repeat(offmain.progress, 1)


async def spin_after_await() -> None:
    await asyncio.sleep(0)
    spin_with_cleanup()


async def spin_in_child() -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(spin_after_await())
        await asyncio.Event().wait()


async def sleep_in_coroutine() -> None:
    sleep_long()


@cases(
    spin_with_cleanup,
    sleep_long,
    report_in_a_loop,
    wait_forever,
    spin_after_await,
    spin_in_child,
    sleep_in_coroutine,
)
async def test_task_is_cancelled(task: Callable) -> None:
    async for _mechanism, pool in iterate_pools():
        assert await cancel_and_wait(pool.submit(task)) == "stopped"
        assert await pool.run(pop_events) == ["cleaned up"]


async def test_checkpoint_raises_the_cancellation() -> None:
    async for _mechanism, pool in iterate_pools():
        assert (
            await cancel_and_wait(pool.options(interrupt=False).submit(repeat, offmain.checkpoint))
            == "stopped"
        )
        assert await pool.run(pop_events) == ["cleaned up"]


async def test_loop_of_slow_c_calls_is_polled_after_each_call() -> None:
    def count_iterations_between_polls() -> int:
        import signal

        numbers, iterations, polls = range(1_000_000), [0], []
        handler = signal.signal(signal.SIGUSR1, lambda *_: polls.append(iterations[0]))
        try:
            while len(polls) < 6:
                sum(numbers)
                iterations[0] += 1
        finally:
            signal.signal(signal.SIGUSR1, handler)
        return polls[-1] - polls[-4]

    pool = await get_pool("shared-memory")
    assert await pool.run(count_iterations_between_polls) <= 6


async def test_task_that_starts_with_slow_c_calls_is_polled_from_the_first_call() -> None:
    def count_iterations_until_poll() -> int:
        numbers, iterations, call = range(2_000_000), 0, get_active_task()
        while not call.last_poll_time:
            sum(numbers)
            iterations += 1
        return iterations

    pool = await get_pool("shared-memory")
    await pool.run(count_iterations_until_poll)
    for _ in range(5):
        await pool.map(abs, range(1000))
        await asyncio.sleep(0.05)
        assert await pool.run(count_iterations_until_poll) <= 4


async def test_cancellation_never_affects_the_next_task() -> None:
    def work(seconds: float) -> str:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass
        return "completed"

    async for _mechanism, pool in iterate_pools():
        for delay in (0, 0.005, 0.01, 0.02, 0.025, 0.03):
            cancelled, next_future = pool.submit(work, 0.025), pool.submit(work, 0.045)
            await asyncio.sleep(delay)
            cancelled.cancel()
            assert (await next_future, next_future.metric.attempts) == ("completed", 1)


async def test_only_the_cancelled_one_of_several_concurrent_tasks_ends() -> None:
    async def work_in_bursts(name: str) -> None:
        record_event(name)
        offmain.progress(0)
        while True:
            end = time.monotonic() + 0.03
            while time.monotonic() < end:
                pass
            await asyncio.sleep(0.001)

    async for _mechanism, pool in iterate_pools():
        first, second, third = [await wait_until_started(pool.submit(work_in_bursts, name)) for name in "abc"]
        assert await cancel_and_wait(second) == "stopped"
        assert await cancel_and_wait(pool.submit(spin_after_await)) == "stopped"
        assert [await cancel_and_wait(first), await cancel_and_wait(third)] == ["stopped"] * 2
        assert await pool.run(pop_events) == ["a", "b", "c", "cleaned up"]


async def test_cancelling_an_unposted_task_does_not_affect_a_concurrent_task() -> None:
    async for mechanism, pool in iterate_pools():
        concurrent = await wait_until_started(pool.submit(spin_after_await))
        Path(f"changed-{mechanism}.txt").write_bytes(bytes(2**20))
        cancelled = pool.submit(wait_forever)
        cancelled.cancel()
        await asyncio.sleep(0.15)
        assert await cancel_and_wait(concurrent) == "stopped"
        assert (await cancelled.stopped(), concurrent.metric.attempts) == ("not-started", 1)
        assert await pool.run(pop_events) == ["cleaned up"]


async def test_a_task_that_expires_behind_a_busy_one_does_not_start() -> None:
    async def record_start() -> None:
        record_event("started")

    async for _mechanism, pool in iterate_pools():
        busy = await wait_until_started(pool.submit(spin_after_await))
        late = pool.options(timeout=0.2).submit(record_start)
        with raises(offmain.DeadlineExceeded):
            await late
        await cancel_and_wait(busy)
        assert await late.stopped() == "not-started"
        assert await pool.run(pop_events) == ["cleaned up"]


async def test_shield_defers_cancellation() -> None:
    def run_shielded() -> None:
        with offmain.shield():
            work_until_cancel_requested()
            record_event("completed")
        record_event("continued")

    async for _mechanism, pool in iterate_pools():
        assert await cancel_and_wait(pool.submit(run_shielded)) == "stopped"
        assert await pool.run(pop_events) == ["completed"]


@only_engines("chromium", "firefox")
async def test_with_jspi_nothing_runs_between_two_lines_of_a_busy_task() -> None:
    async def stay_busy() -> tuple:
        from offmain._worker.task_context import get_active_task

        order, call = [], get_active_task()
        for number in range(5):
            asyncio.get_running_loop().call_soon(order.append, number)
        other = asyncio.create_task(asyncio.sleep(0.001))
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            pass
        for _ in range(1200):  # The number of polls in 24 s.
            call.services.interrupter.poll(call)
        while_busy = [*order], other.done()
        await other
        return while_busy, order

    pool = await get_pool("jspi")
    assert await pool.run(stay_busy) == (([], False), [0, 1, 2, 3, 4])


@only_engines("chromium", "firefox")
async def test_with_jspi_requests_to_a_busy_worker_keep_their_order() -> None:
    async def double(value: int) -> int:
        return 2 * value

    pool = await get_pool("jspi")
    busy = await wait_until_started(pool.submit(spin_after_await))
    first = pool.submit(double, 1)
    await asyncio.sleep(0.1)
    second = pool.submit(double, 2)
    await cancel_and_wait(busy)
    assert [await first, await second] == [2, 4]
    assert await pool.run(pop_events) == ["cleaned up"]


async def test_without_a_mechanism_an_await_is_cancelled_and_a_loop_is_killed() -> None:
    pool = await get_pool()
    assert get_only_connection(pool).sender.interrupt_flags.mechanism == "none"
    assert await cancel_and_wait(pool.submit(wait_forever)) == "stopped"
    assert await cancel_and_wait(pool.options(kill_after=0.2).submit(loop_forever)) == "killed"
    assert (await pool.run(abs, -1), pool.stats().restarts) == (1, 1)
