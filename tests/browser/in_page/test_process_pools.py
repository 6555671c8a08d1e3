"""`ProcessPoolExecutor` and `multiprocessing.Pool`. Blocking calls need JSPI, which WebKit lacks."""

import asyncio
import concurrent.futures
import itertools
import multiprocessing
import multiprocessing.dummy
import os
import sys
import threading
import time
from concurrent.futures import CancelledError, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from tempfile import TemporaryDirectory

import offmain
from adapter_helpers import call_without_suspension, get_worker_token, sleep_and_return, square
from support import cases, only_engines, raises, wait_until

# The names above were imported first, as they are in a program whose imports are sorted.
offmain.patch_all()
executor = ProcessPoolExecutor(2)
pool = multiprocessing.Pool(2)


def append_reciprocal(path, value):
    line = f"{1 / value}\n"
    with path.open("a") as file:
        file.write(line)


async def test_patch_all_replaces_the_standard_names_and_imports_no_library():
    import multiprocessing.pool

    import js

    assert type(executor) is concurrent.futures.ProcessPoolExecutor is offmain.futures.ProcessPoolExecutor
    assert type(pool) is multiprocessing.pool.Pool is offmain.multiprocessing.Pool
    assert os.cpu_count() == multiprocessing.cpu_count() == js.navigator.hardwareConcurrency
    assert not {"joblib", "dask"} & sys.modules.keys()


async def test_awaitable_forms():
    future = executor.submit(get_worker_token)
    assert isinstance(future, concurrent.futures.Future)
    assert await future is future.result() is not None
    assert [value async for value in executor.map(pow, [2, 3], [3, 2])] == [8, 9]
    assert [value async for value in executor.map(square, range(5), buffersize=2)] == [0, 1, 4, 9, 16]
    assert await pool.apply_async(divmod, (7, 2)) == (3, 1)
    assert await pool.starmap_async(pow, [(2, 3), (3, 2)]) == [8, 9]
    assert sorted([value async for value in pool.imap_unordered(square, range(4))]) == [0, 1, 4, 9]
    with raises(ZeroDivisionError):
        await executor.submit(divmod, 1, 0)


@cases(
    (lambda: executor.submit(int).result(), "await future"),
    (lambda: wait([executor.submit(int)]), "asyncio.wait"),
    (lambda: next(as_completed([executor.submit(int)])), "asyncio.as_completed"),
    (lambda: next(executor.map(int, "1")), "async for"),
    (lambda: pool.map(int, "1"), r"await pool\.map_async"),
    (lambda: next(pool.imap(int, "1")), "async for"),
)
async def test_blocking_call_that_cannot_suspend_names_the_awaitable_form(case):
    call, awaitable_form = case
    with raises(RuntimeError, f"JSPI.*{awaitable_form}"):
        await call_without_suspension(call)


async def test_polling_loop_that_cannot_suspend_raises():
    def poll():
        future = executor.submit(int)
        while not future.done():
            time.sleep(0.01)

    with raises(RuntimeError, "await future"):
        await call_without_suspension(poll)


@only_engines("chromium", "firefox")
async def test_blocking_calls_and_polling_keep_the_event_loop_running():
    events = []
    for block in (lambda future: future.result(), lambda future: [*iter(future.done, True)]):
        asyncio.get_event_loop().call_soon(events.append, "callback")
        block(executor.submit(sleep_and_return, 0.05))
        events.append("returned")
    assert events == ["callback", "returned"] * 2


async def test_run_in_executor_runs_in_a_worker():
    loop = asyncio.get_running_loop()
    async with offmain.Pool(1) as offmain_pool:
        for target in (executor, offmain_pool, offmain_pool.options(priority="background")):
            assert await loop.run_in_executor(target, get_worker_token) is not None
    assert await loop.run_in_executor(None, get_worker_token) is None


async def test_executor_has_no_queue_limit():
    futures = [executor.submit(square, value) for value in range(12_000)]
    assert [await future for future in futures] == [value**2 for value in range(12_000)]


async def test_unread_map_runs_every_item_despite_an_error():
    with TemporaryDirectory() as directory:
        path = Path(directory, "values")
        async with ProcessPoolExecutor(1) as own_executor:
            results = own_executor.map(append_reciprocal, itertools.repeat(path), [1, 0, 2, 4])
        assert path.read_text().split() == ["1.0", "0.5", "0.25"]
    assert next(results) is None
    with raises(ZeroDivisionError):
        next(results)
    assert [*results] == []


@only_engines("chromium", "firefox")
async def test_timeouts():
    future, result = (
        executor.submit(sleep_and_return, 0.5, "a"),
        pool.apply_async(sleep_and_return, (0.5, "b")),
    )
    with raises(TimeoutError):
        future.result(0.01)
    with raises(multiprocessing.TimeoutError):
        result.get(0.01)
    with raises(multiprocessing.TimeoutError):
        pool.imap(time.sleep, [0.5]).next(0.01)
    with raises(TimeoutError):
        next(executor.map(time.sleep, [0.5], timeout=0.01))
    assert wait([future], timeout=0.01).not_done == {future}
    assert (future.result(), result.get()) == ("a", "b")


async def test_shutdown_cancels_only_what_has_not_started():
    async with ProcessPoolExecutor(1) as own_executor:
        first, second = (own_executor.submit(square, value) for value in (3, 4))
        results = own_executor.map(time.sleep, [0.05] * 1000)
        assert (first.running(), first.cancel(), second.running()) == (True, False, False)
        own_executor.shutdown(wait=False, cancel_futures=True)
    assert (first.result(), second.cancelled(), wait([second], 0).done) == (9, True, {second})
    with raises(CancelledError):
        list(results)
    with raises(RuntimeError, "after shutdown"):
        own_executor.submit(int)


async def test_crash_breaks_an_executor_but_fails_one_result_of_a_pool():
    async with ProcessPoolExecutor(1) as own_executor:
        futures = [own_executor.submit(os._exit, 1), own_executor.submit(int)]
    assert [type(future.exception()) for future in futures] == [BrokenProcessPool] * 2
    with raises(BrokenProcessPool):
        own_executor.submit(int)
    with raises(offmain.WorkerLost):
        await pool.apply_async(os._exit, (1,))
    assert await pool.map_async(square, [2, 3]) == [4, 9]


async def test_failing_initializer_fails_the_pending_calls():
    async with ProcessPoolExecutor(1, initializer=divmod, initargs=(1, 0)) as own_executor:
        with raises(BrokenProcessPool, "ZeroDivisionError"):
            await own_executor.submit(int)
    with multiprocessing.Pool(1, divmod, (1, 0)) as own_pool, raises(offmain.BootError, "ZeroDivisionError"):
        await anext(own_pool.imap(square, itertools.count()))


async def test_termination_ends_running_calls():
    own_executor, own_pool, errors = ProcessPoolExecutor(1), multiprocessing.Pool(1), []
    await own_executor.submit(int)
    running, queued = own_executor.submit(time.sleep, 600), own_executor.submit(int)
    result = own_pool.map_async(time.sleep, [600], error_callback=errors.append)
    own_executor.terminate_workers()
    own_pool.terminate()
    own_pool.join()
    assert (type(running.exception()), queued.cancelled(), errors) == (BrokenProcessPool, True, [])
    with raises(offmain.PoolClosed, "terminated"):
        result.get()


async def test_task_limit_replaces_workers():
    async with ProcessPoolExecutor(1, max_tasks_per_child=2) as own_executor:
        futures = [own_executor.submit(get_worker_token) for _ in range(3)]
        results = own_executor.map(get_worker_token, range(3))
    tokens = [*(future.result() for future in futures), *results]
    assert [len([*group]) for _, group in itertools.groupby(tokens)] == [2, 2, 2]


async def test_pool_callbacks_run_before_the_result_is_returned():
    events = []
    await pool.map_async(square, [1, 2], callback=events.append)
    with raises(ValueError) as caught:
        await pool.apply_async(int, ("x",), callback=events.append, error_callback=events.append)
    assert events == [[1, 4], caught.value]


async def test_imap_continues_after_an_error_and_reads_an_endless_input():
    with multiprocessing.Pool(1) as own_pool:
        results = own_pool.imap(lambda value: 6 // value, itertools.count())
        with raises(ZeroDivisionError) as caught:
            await anext(results)
        assert [await anext(results) for _ in range(3)] == [6, 3, 2]
    assert "6 // value" in str(caught.value.__cause__)


async def test_returned_exception_is_a_result():
    assert type((await pool.map_async(ValueError, ["x"]))[0]) is ValueError


async def test_unpicklable_argument_raises_the_error_of_pickle():
    with raises(TypeError, "cannot pickle '_thread.lock'"):
        await executor.submit(id, threading.Lock())
    with raises(TypeError, "cannot pickle '_thread.lock'"):
        await pool.map_async(id, [threading.Lock()])


async def test_nested_pools_run_in_the_worker_of_their_task():
    def run_nested():
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, as_completed

        arguments = [[1], [2]]
        with ProcessPoolExecutor(2) as inner_executor, multiprocessing.Pool(2) as inner_pool:
            futures = [inner_executor.submit(get_worker_token)]
            tokens = {future.result() for future in as_completed(futures)}
            tokens |= {*inner_executor.map(get_worker_token, range(3))}
            tokens.add(next(inner_pool.imap(get_worker_token, itertools.count())))
            return tokens == {get_worker_token()}, inner_pool.map(list.pop, arguments), arguments

    assert await executor.submit(run_nested) == (True, [1, 2], [[1], [2]])


@cases(
    (lambda: multiprocessing.Process(target=int).start(), "Process.*apply_async"),
    (lambda: multiprocessing.get_context("spawn").Process(target=int).start(), "Process.*apply_async"),
    (multiprocessing.Queue, "Queue.*stream"),
    (multiprocessing.Manager, "Manager.*actor"),
    (lambda: offmain.multiprocessing.Value("i"), "Value.*share"),
    (lambda: multiprocessing.get_context().Lock(), "Lock.*lane"),
    (multiprocessing.dummy.Pool, "ThreadPool.*apply_async"),
)
async def test_unsupported_feature_names_the_alternative(case):
    call, message = case
    with raises(NotImplementedError, message):
        call()


async def test_shared_memory_names_the_alternative():
    with raises(ImportError, "shared_memory.*share"):
        from multiprocessing import shared_memory  # noqa: F401


async def test_collected_executor_finishes_its_calls():
    future = ProcessPoolExecutor(1).submit(square, 5)
    await wait_until(future.done)
    assert future.result() == 25
