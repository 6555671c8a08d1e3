"""`map`: order, laziness, failures and cancellation."""

import asyncio
import gc
import itertools
import os
import time

import js

import offmain
from cancellation_helpers import broadcast_run, count_runs
from support import cases, hide_page, raises, show_page, wait_until

pool = offmain.Pool(workers=2, max_queued=200)


def square(value):
    return value * value


async def square_async(value):
    await asyncio.sleep(0)
    return value * value


def return_slowly(value):
    time.sleep(0.01)
    return value


def spin(value):
    while value:
        pass
    return value


def invert(value):
    return 1 / value


async def generate_numbers(count):
    for number in range(count):
        if number % 100 == 0:
            await asyncio.sleep(0)
        yield number


class CountingIterable:
    """An endless iterable that counts the items read from it."""

    count = 0

    def __iter__(self):
        for self.count in itertools.count(1):
            yield self.count - 1


async def read_list(results):
    return await results


async def read_into(seen, results):
    async for result in results:
        seen.append(result)


@cases(0, 1, 3000)
async def test_results_are_in_order(count):
    expected = [*map(square, range(count))]
    assert await pool.map(square, range(count)) == expected
    assert [result async for result in pool.map(square, iter(range(count)))] == expected
    assert await pool.map(square, generate_numbers(count)) == expected
    assert await pool.map(square, range(count), chunksize=70) == expected
    assert sorted(await pool.map(square, range(count), ordered=False)) == expected


async def test_async_function_and_several_inputs():
    assert await pool.map(square_async, range(100)) == [*map(square, range(100))]
    assert await pool.map(pow, [2, 3, 4], itertools.count(1)) == [2, 9, 64]
    assert await pool.map(pow, generate_numbers(3), [2, 2, 2, 2]) == [0, 1, 4]


async def test_sequences_are_zipped_to_the_shortest_and_not_modified():
    bases = [2, 3, 4, 5, 6]
    assert await pool.map(pow, bases, (1, 2, 3), range(100, 200), chunksize=2) == [2, 9, 64]
    assert await pool.map(pow, bases, ()) == []
    assert await pool.map(return_slowly, items := [*range(20)], chunksize=20) == [*range(20)] == items


@cases([0, 1, 2, 3, 4], [1, 1, 2, 0, 3], [2, 1, 4, 3, 0, 6])
async def test_function_that_returns_a_coroutine_for_only_some_items(items):
    async def invert_async(value):
        await asyncio.sleep(0)
        return 1 / value

    def mixed(value):
        return 1 / value if value in {2, 4, 6} else invert_async(value)

    results = await pool.map(mixed, items, chunksize=len(items), return_exceptions=True)
    assert type(results.pop(items.index(0))) is ZeroDivisionError
    assert results == [1 / item for item in items if item]
    seen = []
    with raises(ZeroDivisionError):
        await read_into(seen, pool.map(mixed, items, chunksize=len(items)))
    assert seen == results[: items.index(0)]


async def test_a_failing_coroutine_among_plain_results_stops_the_later_ones():
    async def invert_async(value):
        broadcast_run(value)
        return 1 / value

    async with count_runs() as runs, offmain.Pool(workers=1) as local_pool:
        with raises(ZeroDivisionError):
            await local_pool.map(lambda value: value == 9 or invert_async(value), [9, 1, 0, 2], chunksize=4)
        await local_pool.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert [*runs] == [1, 0, "last"]


async def test_slow_chunk_reports_in_parts():
    async def return_slowly_async(value):
        await asyncio.sleep(0.01)
        return value

    for function in (return_slowly, return_slowly_async):
        counts = []
        view = pool.options(on_progress=lambda progress, counts=counts: counts.append(progress.done))
        assert await view.map(function, range(40), chunksize=40) == [*range(40)]
        assert counts[0] < counts[-1] == 40


async def test_await_returns_the_rest_of_a_partly_iterated_map():
    results = pool.map(square, range(1000))
    assert await anext(results) == 0
    assert await results == [*map(square, range(1, 1000))]


async def test_unordered_does_not_wait_for_a_slow_item():
    await pool.ready(2)
    async with pool.map(spin, [1, 0], ordered=False, chunksize=1) as results:
        assert await anext(results) == 0
    assert await results.stopped() == "stopped"


async def test_function_that_becomes_slow_loses_no_item():
    def mixed(value):
        time.sleep(0.03 if value % 100 == 99 else 0)
        return value

    assert await pool.map(mixed, range(1000)) == [*range(1000)]


async def test_transferred_items_survive_a_slow_chunk():
    def size(buffer):
        time.sleep(0.03 if buffer.byteLength > 100 else 0)
        return buffer.byteLength

    buffers = (offmain.transfer(js.ArrayBuffer.new(length)) for length in range(1, 111))
    assert await pool.map(size, buffers, chunksize=50) == [*range(1, 111)]


async def test_read_ahead_of_an_endless_input_is_bounded():
    source = CountingIterable()
    async with pool.map(square, source) as results:
        for read_count in range(1, 1001):
            assert await anext(results) == square(read_count - 1)
            assert source.count <= read_count + 200
        await pool.run(return_slowly, 0)
        assert source.count <= 1200


async def warm_up(function):
    async def is_short_running():
        await (results := pool.map(function, range(2000)))
        return results._job.task.profile.estimate_call_count(0.02) > 1000

    await wait_until(is_short_running)
    return function


async def test_unread_map_starts_eagerly_with_bounded_run_ahead():
    results = pool.map(await warm_up(square), range(1000))
    await wait_until(lambda: results.progress and not pool.stats().running)
    await pool.run(return_slowly, 0)
    assert 0 < results.progress.done <= 200
    assert await results == [*map(square, range(1000))]


async def test_await_uses_large_chunks_for_a_sequence_and_bounds_read_ahead_of_an_iterator():
    counts = []
    view = pool.options(on_progress=lambda progress: counts.append(progress.done))
    assert await view.map(await warm_up(abs), range(1000)) == [*range(1000)]
    assert counts[0] >= 500

    source, read_ahead_counts = CountingIterable(), []
    view = pool.options(on_progress=lambda progress: read_ahead_counts.append(source.count - progress.done))
    assert await view.map(abs, itertools.islice(source, 1000)) == [*range(1000)]
    assert max(read_ahead_counts) <= 200


@cases(1, 2000)
async def test_chunks_fit_a_small_byte_budget(first_length):
    texts = ["x" * first_length, *(f"{number:>2000}" for number in range(300))]
    async with offmain.Pool(workers=1, max_queued_bytes=20_000) as local_pool:
        for _ in range(2):  # The second map starts with a function that is known to be short-running.
            assert await local_pool.map(len, texts) == [*map(len, texts)]


async def test_second_await_raises_and_consumes_no_result():
    results = pool.map(return_slowly, range(10))
    first, second = await asyncio.gather(results, read_list(results), return_exceptions=True)
    assert (first, type(second)) == ([*range(10)], RuntimeError)


async def test_worker_frees_its_last_chunk():
    class FinalizerProbe:
        def __del__(self):
            if not hasattr(js, "document"):
                broadcast_run(self.name)

    def create_result(item):
        result = FinalizerProbe()
        item.name, result.name = "item", "result"
        return result

    async with count_runs() as freed:
        await pool.map(create_result, [FinalizerProbe()])
        await wait_until(lambda: freed["item"] and freed["result"])


async def test_slow_async_input_yields_results_incrementally():
    queue = asyncio.Queue()

    async def source():
        while True:
            yield await queue.get()

    async with pool.map(square, source()) as results:
        for value in range(5):
            queue.put_nowait(value)
            assert await anext(results) == square(value)


async def test_failing_item_raises_at_its_index():
    seen = []
    with raises(ZeroDivisionError):
        await read_into(seen, pool.map(invert, range(-500, 500)))
    assert seen == [*map(invert, range(-500, 0))]


async def test_await_raises_the_first_failure_and_runs_no_item_twice():
    def fail_from_five(value):
        broadcast_run(value)
        return {}[value] if value >= 5 else value

    async with count_runs() as runs, offmain.Pool(workers=1) as local_pool:
        with raises(KeyError, "^15$"):
            await local_pool.map(fail_from_five, [*range(-20, 5), *range(15, 30)], chunksize=10)
        await local_pool.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert (set(runs.values()), runs[4], runs[16]) == ({1}, 1, 0)


async def test_return_exceptions_keeps_each_error_at_its_index():
    def create_mixed_result(value):
        return (result for result in ()) if value == 2 else 1 / value

    results = await pool.map(
        create_mixed_result, [1, 0, 2, js.document.body, 4], return_exceptions=True, chunksize=5
    )
    serialization_error = offmain.SerializationError
    assert [*map(type, results)] == [
        float,
        ZeroDivisionError,
        serialization_error,
        serialization_error,
        float,
    ]
    assert "Item 3 of the map" in str(results[3])


class FailsToDecode:
    def __reduce__(self):
        return int, ("not a number",)


async def test_item_that_cannot_be_deserialized_fails_alone():
    sent = await pool.map(abs, [1, FailsToDecode(), 3], return_exceptions=True, chunksize=3)
    assert [*map(type, sent)] == [int, offmain.SerializationError, int]


async def test_stop_iteration_does_not_end_the_map_silently():
    with raises(offmain.TaskFailed, "StopIteration"):
        await pool.map(lambda count: next(iter(range(count))), [1, 0, 1])


async def test_failing_input_raises_after_the_earlier_results():
    seen = []
    with raises(ZeroDivisionError):
        await read_into(seen, pool.map(abs, (1 / value for value in (1, 2, 0))))
    assert seen == [1, 0.5]


async def test_bad_arguments_raise_at_the_call():
    with raises(TypeError, "iterable"):
        pool.map(square)
    with raises(TypeError, "iterable"):
        pool.map(square, 5)
    with raises(ValueError, "chunksize"):
        pool.map(square, [], chunksize=0)
    with raises(ValueError, "dedupe"):
        pool.options(dedupe=True).map(square, [])


OFFSET = 0


async def test_globals_are_as_at_the_call():
    global OFFSET
    results = pool.map(lambda value: value + OFFSET, range(1000))
    OFFSET = 1
    assert await results == [*range(1000)]


async def test_progress_counts_items():
    reports = []
    await pool.options(on_progress=reports.append).map(square, range(1000))
    assert reports == sorted(reports)
    assert reports[-1] == (1000, 1000, None)


async def test_options_apply_to_the_whole_map():
    keyed = pool.options(supersedes="key")
    older = keyed.map(return_slowly, itertools.count())
    await anext(older)
    assert await keyed.map(square, [2]) == [4]
    with raises(offmain.Superseded):
        await anext(older)
    with raises(offmain.DeadlineExceeded):
        await pool.options(timeout=0.2).map(return_slowly, itertools.count())
    controller = js.AbortController.new()
    aborted = pool.options(signal=controller.signal).map(square, range(5))
    await anext(aborted)
    controller.abort()
    with raises(offmain.Aborted):
        await anext(aborted)


async def test_run_timeout_applies_to_each_item():
    results = await pool.options(run_timeout=1.5).map(spin, [0, 1, 0], return_exceptions=True)
    assert [*map(type, results)] == [int, offmain.DeadlineExceeded, int]


async def test_cancelled_map_yields_nothing_more():
    results = pool.map(square, itertools.count())
    await anext(results)
    results.cancel()
    with raises(asyncio.CancelledError):
        await anext(results)


async def test_collected_map_is_cancelled():
    closed = []

    def source():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    async for _ in pool.map(spin, source()):
        break
    await wait_until(lambda: gc.collect() < 0 or closed)
    assert await pool.map(square, range(4)) == [0, 1, 4, 9]


async def test_hidden_page_pauses_a_background_map():
    await pool.ready(2)
    results = pool.options(priority="background").map(return_slowly, range(150))
    seen = [await anext(results)]
    reading = asyncio.ensure_future(read_into(seen, results))
    await hide_page()
    try:
        await wait_until(lambda: not pool.stats().workers.get("busy"))
        paused = pool.options(priority="background").map(square, range(3))
        count = len(seen)
        assert await pool.map(return_slowly, range(20)) == [*range(20)]
        assert (len(seen), paused.state, paused.progress) == (count, "paused", None)
    finally:
        await show_page()
    await reading
    assert (seen, await paused) == ([*range(150)], [0, 1, 4])


async def test_close_finishes_an_awaited_map_and_fails_an_iterated_map():
    local_pool = offmain.Pool(workers=1, max_queued=50)
    iterated = local_pool.map(square, itertools.count())
    seen = [await anext(iterated)]
    awaited = asyncio.gather(local_pool.map(square, range(500)))
    await local_pool.close()
    assert await awaited == [[*map(square, range(500))]]
    with raises(offmain.PoolClosed):
        await read_into(seen, iterated)
    assert seen == [*map(square, range(len(seen)))]
    with raises(offmain.PoolClosed):
        await local_pool.map(square, [1])


async def test_worker_replaced_for_memory_loses_no_item():
    def grow_heap(value):
        return value + len(bytearray(150 * 2**20 if value == 300 else 0)) * 0

    async with offmain.Pool(workers=1, max_worker_memory=128 * 2**20, max_queued=100) as local_pool:
        assert await local_pool.map(grow_heap, range(1000)) == [*range(1000)]
        assert local_pool.stats().restarts == 1


async def test_lost_worker_fails_the_map():
    with raises(offmain.WorkerLost):
        await pool.map(os._exit, [1])


async def test_length_is_the_number_of_unread_results():
    results = pool.map(square, range(5))
    await anext(results)
    assert len(results) == 4
    unsized_results = pool.map(square, iter(range(3)))
    with raises(TypeError, "input has none"):
        len(unsized_results)
    assert unsized_results
    assert await pool.map(square, unsized_results) == [0, 1, 16]
