"""A task that blocks or crashes its worker does not affect the other tasks of its batch."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable

import js

import offmain
from cancellation_helpers import broadcast_run, cancel_and_wait, count_runs, loop_forever, wait_until_started
from support import cases, raises, wait_until

POOL = offmain.Pool(workers=2, reserved=0, kill_after=20)


def run_task(number: int | None, behavior: str | None = None) -> int | None:
    if number is not None:
        broadcast_run(number)
    if behavior == "slow":
        loop_forever()
    elif behavior == "exit":
        os._exit(1)
    elif behavior == "close":
        js.close()
    elif behavior == "slow C call":
        sum(range(5_000_000))
    return number


async def run_async_task(number: int | None, behavior: str | None = None) -> int | None:
    if behavior == "wait":
        broadcast_run(number)
        offmain.progress(0)
        await asyncio.Event().wait()
    return run_task(number, behavior)


async def warm_up_until_batchable(function: Callable, batch_size: int) -> None:
    async def is_batchable() -> bool:
        warm_up = [POOL.submit(function, None) for _ in range(2000)]
        await asyncio.gather(*warm_up)
        return warm_up[0]._task.profile.get_batch_size() >= batch_size

    await POOL.ready(workers=2)
    await wait_until(is_batchable, timeout=40)


async def submit_batch(
    function: Callable, behavior: str, cancel_index: int | None = None
) -> list[offmain.Future]:
    """Submit 40 tasks, of which the first 20 form a batch. Task 10 gets `behavior`.

    The task at `cancel_index` is cancelled as soon as the batch is posted.
    """

    await warm_up_until_batchable(function, 20)
    blockers = [POOL.submit(abs, 0) for _ in range(2)]  # An idle worker would get a task unbatched.
    futures = [POOL.submit(function, number, behavior if number == 10 else None) for number in range(40)]
    if cancel_index is not None:
        for blocker in blockers:
            blocker.add_done_callback(lambda _: futures[cancel_index].cancel())
    return futures


async def assert_others_run_once(futures: list[offmain.Future], runs: Counter[object]) -> None:
    others = [number for number in range(40) if number != 10]
    assert [await futures[number] for number in others] == others
    await wait_until(lambda: all(runs[number] for number in others))
    assert set(runs.values()) == {1}
    assert {future.metric.attempts for future in futures if future.done()} == {1}


@cases((run_task, "slow"), (run_async_task, "slow"), (run_async_task, "wait"))
async def test_batch_is_not_delayed_by_a_slow_task(case: tuple) -> None:
    async with count_runs() as runs:
        futures = await submit_batch(*case)
        await assert_others_run_once(futures, runs)
    assert await cancel_and_wait(futures[10]) == "stopped"


@cases((run_task, "exit"), (run_task, "close"), (run_async_task, "exit"))
async def test_batch_survives_a_task_that_crashes_the_worker(case: tuple) -> None:
    async with count_runs() as runs:
        futures = await submit_batch(*case)
        with raises(offmain.WorkerLost):
            await futures[10]
        await assert_others_run_once(futures, runs)


async def test_functions_that_share_a_batch_each_see_their_own_globals() -> None:
    def create_function(step: int) -> Callable:
        namespace = {"__name__": "__main__", "steps": [step]}
        exec(f"def add_{step}(number): steps.append(number); return sum(steps)", namespace)
        return namespace[f"add_{step}"]

    functions = [create_function(1), create_function(20), abs]

    async def shares_batch() -> bool:
        futures = [POOL.submit(functions[number % 3], number) for number in range(300)]
        assert await asyncio.gather(*futures) == [number + (1, 20, 0)[number % 3] for number in range(300)]
        return any(
            first._task.first_start is third._task.first_start
            for first, third in zip(futures, futures[2:], strict=False)
        )

    await wait_until(shares_batch, timeout=40)


async def test_task_cancelled_behind_a_slow_task_does_not_start() -> None:
    async with count_runs() as runs:
        futures = await submit_batch(run_task, "slow C call", cancel_index=11)
        assert await futures[11].stopped() == "not-started"
        assert [await future for future in futures[12:]] == [*range(12, 40)]
        await wait_until(lambda: runs[39] and runs[12])
    assert (await futures[10], runs[11]) == (10, 0)


async def test_cancelling_a_slow_task_immediately_does_not_affect_its_batch() -> None:
    async with count_runs() as runs:
        futures = await submit_batch(run_task, "slow", cancel_index=10)
        assert await futures[10].stopped() in {"stopped", "not-started"}
        await assert_others_run_once(futures, runs)


async def test_expired_task_does_not_start() -> None:
    async with count_runs() as runs:
        blockers = [await wait_until_started(POOL.submit(loop_forever)) for _ in range(2)]
        futures = [POOL.options(timeout=0.05).submit(run_task, number) for number in range(40)]
        await asyncio.gather(*futures, return_exceptions=True)
        for blocker in blockers:
            blocker.cancel()
        await POOL.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert ({future.state for future in futures}, [*runs]) == ({"expired"}, ["last"])


@cases("slow", "slow C call", "exit")
async def test_tasks_appended_to_a_running_batch_run_once_without_delay(behavior: str) -> None:
    await warm_up_until_batchable(run_task, 128)
    async with count_runs() as runs:
        outlier = POOL.submit(run_task, None, behavior)
        others = [POOL.submit(run_task, number) for number in range(600)]
        assert any(other._task.worker is outlier._task.worker for other in others)
        assert await asyncio.gather(*others) == [*range(600)]
        await wait_until(lambda: len(runs) == 600)
        outlier.cancel()
        await asyncio.gather(outlier, outlier.stopped(), return_exceptions=True)
        await POOL.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert set(runs.values()) == {1}
