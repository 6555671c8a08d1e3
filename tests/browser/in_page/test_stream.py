"""`stream`: a generator in a worker, with backpressure from its consumer."""

import asyncio
import gc
import itertools
import os
from pathlib import Path

import offmain
from support import cases, hide_page, raises, show_page, wait_until

pool = offmain.Pool(workers=1)


def count_to(count):
    yield from range(count)


async def count_async(count):
    for number in range(count):
        if number % 500 == 0:
            await asyncio.sleep(0)
        yield number


CLEANUP_MARKER = Path("/tmp/stream-cleaned-up")


def generate_endlessly(size=0):
    """Report the index of each item as progress, and create CLEANUP_MARKER on exit."""
    CLEANUP_MARKER.unlink(missing_ok=True)
    try:
        for index in itertools.count():
            offmain.progress(index)
            yield bytes(size) if size else index
    finally:
        CLEANUP_MARKER.touch()


async def get_last_index(items):
    """Return the index at which the generator is suspended, and check that it stays there."""
    await wait_until(lambda: not pool.stats().running)
    last_index = items.progress.done
    assert await pool.run(abs, -1) == 1
    assert (items.progress.done, CLEANUP_MARKER.exists()) == (last_index, False)
    return last_index


def is_cleaned_up():
    gc.collect()
    return CLEANUP_MARKER.exists()


async def read_into(seen, items):
    async for item in items:
        seen.append(item)


@cases(0, 1, 8, 5000)
async def test_items_arrive_in_order(count):
    for function in (count_to, count_async, range):
        assert [item async for item in pool.stream(function, count)] == [*range(count)]


async def test_items_arrive_while_the_generator_is_busy():
    def yield_then_spin():
        yield from "abc"
        while True:
            pass

    async with pool.stream(yield_then_spin) as items:
        assert [await anext(items) for _ in range(3)] == [*"abc"]
    assert await items.stopped() == "stopped"


async def test_item_is_as_it_was_when_yielded():
    def yield_growing_list():
        row = []
        for number in range(3):
            row.append(number)
            yield row

    assert [row async for row in pool.stream(yield_growing_list)] == [[0], [0, 1], [0, 1, 2]]


async def test_slow_reader_suspends_the_generator_and_blocks_no_task():
    async with pool.stream(generate_endlessly) as items:
        assert await anext(items) == 0
        assert await get_last_index(items) < 100
        assert [await anext(items) for _ in range(3000)] == [*range(1, 3001)]
    await items.stopped()
    assert is_cleaned_up()


async def test_large_items_are_bounded_by_bytes():
    async with pool.stream(generate_endlessly, 2**21) as items:
        for _ in range(20):
            assert len(await anext(items)) == 2**21
        assert await get_last_index(items) < 30


async def test_streams_interleave_in_a_pool_of_one():
    left, right = pool.stream(count_to, 100), pool.stream(count_async, 100)
    assert [(await anext(left), await anext(right)) for _ in range(100)] == [(n, n) for n in range(100)]


async def test_collected_stream_runs_its_clean_up():
    async for _ in pool.stream(generate_endlessly):
        break
    await wait_until(is_cleaned_up)


async def test_error_comes_after_the_earlier_items():
    def yield_then_raise():
        yield from range(20)
        raise KeyError("late")

    seen = []
    with raises(KeyError, "late"):
        await read_into(seen, pool.stream(yield_then_raise))
    assert seen == [*range(20)]


async def test_unserializable_item_raises_after_the_earlier_items():
    seen = []
    with raises(offmain.SerializationError, "yielded item.*generator"):
        await read_into(seen, pool.stream(lambda: [1, count_to(1)]))
    assert seen == [1]


async def test_non_iterable_result_raises_type_error():
    with raises(TypeError, "generator function"):
        await anext(pool.stream(lambda: 5))


async def test_item_of_a_class_that_only_the_stream_holds():
    def create_generator_function():
        class Local:
            pass

        return lambda: (Local() for _ in range(3))

    items = pool.stream(create_generator_function())
    await items.stopped()
    gc.collect()
    assert [type(item).__name__ async for item in items] == ["Local"] * 3


async def test_superseded_stream_yields_nothing_more():
    items = pool.options(supersedes="key").stream(generate_endlessly)
    await anext(items)
    pool.supersede("key")
    with raises(offmain.Superseded):
        await anext(items)
    await wait_until(is_cleaned_up)


async def test_timeout_counts_while_suspended():
    items = pool.options(timeout=0.3).stream(generate_endlessly)
    await items.stopped()
    with raises(offmain.DeadlineExceeded):
        await anext(items)


async def test_hidden_page_pauses_a_background_stream():
    async with pool.options(priority="background").stream(generate_endlessly) as items:
        seen = [await anext(items)]
        await hide_page()
        try:
            reading = asyncio.ensure_future(read_into(seen, items))
            await wait_until(lambda: items.state == "paused")
            await get_last_index(items)
            count = len(seen)
        finally:
            await show_page()
        await wait_until(lambda: len(seen) > count + 100)
        reading.cancel()
    assert seen == [*range(len(seen))]


async def test_stream_that_has_yielded_is_not_rerun():
    def yield_then_crash():
        yield 1
        os._exit(1)

    seen = []
    with raises(offmain.WorkerLost):
        await read_into(seen, pool.options(retries=2).stream(yield_then_crash))
    assert seen == [1]


async def test_crash_loses_none_of_many_fast_items():
    expected = [(index, None, (index, "text"))[index % 3] for index in range(3000)]

    def yield_then_crash():
        yield from expected
        os._exit(1)

    seen = []
    with raises(offmain.WorkerLost):
        await read_into(seen, pool.stream(yield_then_crash))
    assert seen == expected


async def test_close_ends_a_stream_when_it_next_has_to_wait():
    local_pool = offmain.Pool(workers=1)
    items = local_pool.stream(generate_endlessly)
    seen = [await anext(items)]
    await wait_until(lambda: not local_pool.stats().running)
    await local_pool.close()
    with raises(offmain.PoolClosed):
        await read_into(seen, items)
    assert seen == [*range(len(seen))]
    assert len(seen) > 1


async def test_fast_items_keep_their_types_and_their_order_with_output():
    def generate_values():
        for index in range(3000):
            if index % 700 == 699:
                print(index)
            yield [index, 2**70 + index, index / 3, None, index % 2 == 0, 1j, b"b", (index,), [index]][
                index % 9
            ]

    values, counts_at_output = [], []
    view = pool.options(on_output=lambda _, text: counts_at_output.append((int(text), len(values))))
    async for value in view.stream(generate_values):
        values.append(value)  # noqa: PERF401  # The callback reads the length meanwhile.
    assert [*map(repr, values)] == [*map(repr, generate_values())]
    assert [index for index, _ in counts_at_output] == [699, 1399, 2099, 2799]
    assert all(read_count <= index for index, read_count in counts_at_output)
