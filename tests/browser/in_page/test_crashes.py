"""An exception, exit or crash at any stage of a task produces one clear error, and the pool stays usable."""

import asyncio
import os
import sys
from collections.abc import Callable

import pyodide_js

import offmain
from cancellation_helpers import broadcast_run, count_runs, create_pool_getter, get_worker_id
from offmain import SerializationError, TaskFailed, WorkerLost
from support import cases, raises, wait_until

get_pool = create_pool_getter()


def raise_error() -> None:
    raise ZeroDivisionError("on purpose")


def call_exit() -> None:
    sys.exit(3)


def crash() -> None:
    os._exit(3)


class FailsToEncode:
    def __init__(self, failure_action: Callable) -> None:
        self.failure_action = failure_action

    def __reduce__(self) -> tuple:
        self.failure_action()


class FailsToDecode(FailsToEncode):
    def __reduce__(self) -> tuple:
        return self.failure_action, ()


def encode_task(failure_action: Callable) -> offmain.Future:
    return get_pool().submit(id, FailsToEncode(failure_action))


def decode_task(failure_action: Callable) -> offmain.Future:
    return get_pool().submit(id, FailsToDecode(failure_action))


def run_task(failure_action: Callable) -> offmain.Future:
    return get_pool().submit(failure_action)


def run_coroutine(failure_action: Callable) -> offmain.Future:
    async def fail_after_await() -> None:
        await asyncio.sleep(0)
        failure_action()

    return get_pool().submit(fail_after_await)


def encode_result(failure_action: Callable) -> offmain.Future:
    return get_pool().submit(FailsToEncode, failure_action)


def decode_result(failure_action: Callable) -> offmain.Future:
    return get_pool().submit(FailsToDecode, failure_action)


async def assert_only_task_fails(submit: Callable, expected: type[Exception], text: str) -> None:
    worker, restarts = await get_pool().run(get_worker_id), get_pool().stats().restarts
    failing, queued = submit(), get_pool().submit(get_worker_id)
    with raises(expected, text):
        await failing
    is_lost = expected is WorkerLost
    assert (await queued != worker, get_pool().stats().restarts - restarts) == (is_lost, is_lost)


@cases(
    (encode_task, raise_error, SerializationError, "on purpose"),
    (encode_task, call_exit, SerializationError, "SystemExit"),
    (decode_task, raise_error, SerializationError, "on purpose"),
    (decode_task, call_exit, SerializationError, "SystemExit"),
    (decode_task, crash, WorkerLost, r"exit\(3\)"),
    (run_task, raise_error, ZeroDivisionError, "on purpose"),
    (run_task, call_exit, TaskFailed, "SystemExit"),
    (run_task, crash, WorkerLost, r"exit\(3\)"),
    (run_coroutine, call_exit, TaskFailed, "SystemExit"),
    (run_coroutine, crash, WorkerLost, r"exit\(3\)"),
    (encode_result, raise_error, SerializationError, "on purpose"),
    (encode_result, call_exit, SerializationError, "SystemExit"),
    (encode_result, crash, WorkerLost, r"exit\(3\)"),
    (decode_result, raise_error, SerializationError, "on purpose"),
    (decode_result, call_exit, SerializationError, "SystemExit"),
)
async def test_each_step_can_fail(case: tuple) -> None:
    step, failure_action, expected, text = case
    await assert_only_task_fails(lambda: step(failure_action), expected, text)


def trigger_wasm_trap() -> None:
    import ctypes

    ctypes.CFUNCTYPE(None)(2**30)()


async def crash_in_a_callback() -> None:
    asyncio.get_running_loop().call_later(0.01, crash)
    await asyncio.Event().wait()


@cases(os.abort, trigger_wasm_trap, crash_in_a_callback)
async def test_abort_trap_and_callback_crash_raise_worker_lost(task: Callable) -> None:
    await assert_only_task_fails(lambda: get_pool().submit(task), WorkerLost, "worker was lost")


async def test_large_queued_task_survives_a_crash() -> None:
    failing, queued = get_pool().submit(crash), get_pool().submit(len, bytes(20 * 2**20))
    with raises(WorkerLost):
        await failing
    assert await queued == 20 * 2**20


async def test_running_out_of_memory_fails_one_task_and_replaces_the_worker() -> None:
    def exhaust_memory() -> None:
        while pyodide_js._module._malloc(2**26):  # Untouched, so that the machine need not supply it.
            pass
        allocations = []
        while True:
            allocations.append(bytes(2**20))

    worker = await get_pool().run(get_worker_id)
    failing, queued = get_pool().submit(exhaust_memory), get_pool().submit(get_worker_id)
    with raises(MemoryError):
        await failing
    assert await queued != worker


async def test_a_worker_over_its_memory_limit_is_replaced_between_tasks() -> None:
    def allocate() -> tuple[int, str]:
        return len(bytes(150 * 2**20)), get_worker_id()

    async with offmain.Pool(workers=1, max_worker_memory=128 * 2**20) as local_pool:
        (size, first_worker), second_worker = await asyncio.gather(
            local_pool.submit(allocate), local_pool.submit(get_worker_id)
        )
        assert (size, first_worker != second_worker, local_pool.stats().restarts) == (150 * 2**20, True, 1)


async def test_idle_worker_is_removed_after_idle_timeout() -> None:
    async with offmain.Pool(workers=2, idle_timeout=0.1) as local_pool:
        await local_pool.ready(workers=2)
        await wait_until(lambda: len(local_pool._engine.connections) == 1)
        assert (await local_pool.run(abs, -1), local_pool.stats().restarts) == (1, 0)


async def test_a_lost_task_with_retries_runs_again_and_resumes() -> None:
    def crash_once() -> str:
        if offmain.saved_state() is None:
            offmain.save_state("halfway")
            crash()
        return offmain.saved_state()

    future = get_pool().options(retries=1).submit(crash_once)
    assert (await future, future.metric.attempts) == ("halfway", 2)


async def test_lost_task_fails_when_its_retries_are_exhausted() -> None:
    future = get_pool().options(retries=1).submit(crash)
    with raises(WorkerLost):
        await future
    assert future.metric.attempts == 2


@cases(
    (TaskFailed("busy", retryable=True), 2, 3),
    (TaskFailed("busy", retryable=True), 0, 1),
    (TaskFailed("wrong"), 2, 1),
    (KeyError("wrong"), 2, 1),
)
async def test_only_a_retryable_failure_with_retries_runs_again(case: tuple) -> None:
    failure, retries, attempts = case

    def fail() -> None:
        broadcast_run("run")
        raise failure

    async with count_runs() as runs:
        with raises(type(failure)):
            await get_pool().options(retries=retries).run(fail)
        await get_pool().run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert runs["run"] == attempts


async def test_stream_delivers_every_item_that_preceded_a_crash():
    def generate_then_crash():
        yield from range(5000)
        os._exit(1)

    items = []
    async with offmain.Pool(workers=1) as local_pool:
        with raises(offmain.WorkerLost):
            async for item in local_pool.stream(generate_then_crash):
                items.append(item)  # noqa: PERF401  # The loop ends with an exception.
    assert items == [*range(5000)]
