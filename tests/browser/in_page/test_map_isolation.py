"""Each item of a map gives what a separate call gives, whatever the other items and the caller do."""

import asyncio
import itertools
import os
import sys
import time
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import js

import offmain
from cancellation_helpers import broadcast_run, count_runs, get_worker_state
from support import cases, raises, wait_until

pool = offmain.Pool(workers=1, reserved=0)


@dataclass
class Row:
    values: list


class FailsToDecode:
    def __init__(self, function, *args):
        self.reduced = (function, args)

    def __reduce__(self):
        return self.reduced


class Awaitable:
    def __init__(self, value):
        self.value = value

    def __await__(self):
        return asyncio.sleep(0, self.value).__await__()


def get_types(results):
    return {index: type(result) for index, result in enumerate(results) if result != index}


# Input


@cases(list, deque, bytearray, set, dict.fromkeys)
async def test_a_collection_is_read_as_it_was_at_the_call(create):
    items = create(range(200))
    expected = [*map(str, items)]
    results = pool.map(str, items)
    items.clear()
    assert await results == expected


@cases("flat", "nested", "instance", "large")
async def test_an_item_is_captured_when_the_iterator_produces_it(shape):
    def generate_rows():
        values = [0, bytes(600_000)] if shape == "large" else [0]
        row = {"flat": values, "nested": [values], "instance": Row(values), "large": [values]}[shape]
        for values[0] in range(20 if shape == "large" else 300):
            yield row

    async def generate_rows_async():
        for row in generate_rows():
            yield row

    def describe(row):
        return repr(row)[:40]

    expected = [*map(describe, generate_rows())]
    assert await pool.map(describe, generate_rows(), chunksize=50) == expected
    assert await pool.map(describe, generate_rows_async(), chunksize=50) == expected


TABLE = [[0], [1], Row([2])]


async def test_a_captured_item_keeps_its_identity_with_a_global():
    def find_index(item):
        return [item is row for row in TABLE].index(True)

    assert await pool.map(find_index, iter(TABLE), chunksize=3) == [0, 1, 2]


async def test_items_that_share_an_object_each_get_a_copy():
    def append_value(row, value=0):
        row.values.append(value)
        return len(row.values)

    shared = []
    assert await pool.map(append_value, [Row(shared) for _ in range(50)], chunksize=50) == [1] * 50
    assert await pool.map(append_value, itertools.repeat(Row(shared)), range(50), chunksize=50) == [1] * 50
    assert await pool.map(lambda pair: pair[0] is pair[1], [(shared, shared)] * 2, chunksize=2) == [True] * 2


# Results


@cases("flat", "nested")
async def test_a_later_item_does_not_change_an_earlier_result(shape):
    def fill_buffer(value):
        buffer = get_worker_state().setdefault("buffer", [None])
        buffer[0] = value
        return buffer if shape == "flat" else (buffer,)

    expected = [[value] if shape == "flat" else ([value],) for value in range(50)]
    assert await pool.map(fill_buffer, range(50), chunksize=50) == expected


@cases(0, 3)
async def test_any_awaitable_result_is_awaited(first_index):
    def create_result(index):
        if index < first_index:
            return index
        return Awaitable(index) if index % 2 else asyncio.ensure_future(asyncio.sleep(0, index))

    assert await pool.map(create_result, range(10), chunksize=10) == [*range(10)]


async def test_await_raises_the_error_of_the_earliest_item():
    def create_result(index):
        return (value for value in ()) if index == 3 else 1 // (index - 5)

    with raises(offmain.SerializationError, "generator"):
        await pool.map(create_result, range(10), chunksize=10)


async def test_unread_results_are_bounded_in_bytes():
    async with (
        offmain.Pool(workers=1, max_queued_bytes=2**20) as local_pool,
        local_pool.map(bytes, [2**18] * 200) as results,
    ):
        for taken_count in range(1, 201):
            assert len(await anext(results)) == 2**18
            if taken_count % 50 == 1:
                await wait_until(lambda: not (local_pool.stats().running or local_pool.stats().queued))
                assert results.progress.done - taken_count <= 8


# Failures


@cases("result", "cancellation", "base exception")
async def test_a_failure_belongs_to_one_item(failure):
    def create_result(index):
        if index != 20:
            return index
        if failure == "result":
            return FailsToDecode(int, "not a number")
        raise asyncio.CancelledError if failure == "cancellation" else GeneratorExit

    results = await pool.map(create_result, range(50), chunksize=50, return_exceptions=True)
    expected_type = offmain.SerializationError if failure == "result" else offmain.TaskFailed
    assert (len(results), get_types(results)) == (50, {20: expected_type})


@cases(None, 0, 10, 20, 30)
async def test_a_crash_fails_one_item_and_repeats_no_effect(first_effect_index):
    effect_indices = range(50 if first_effect_index is None else first_effect_index, 50, 2)

    def crash_at_twenty(index):
        if index in effect_indices:
            broadcast_run(index)
        return os._exit(1) if index == 20 else index

    async with count_runs() as runs:
        results = await pool.map(crash_at_twenty, range(50), chunksize=50, return_exceptions=True)
        await pool.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"] and all(runs[index] for index in effect_indices if index > 20))
    assert (len(results), get_types(results)) == (50, {20: offmain.WorkerLost})
    assert set(runs.values()) == {1}


async def test_a_crash_repeats_no_output_and_loses_no_file_write():
    def log_index(index):
        with Path("/tmp/map-log").open("a") as log:
            log.write(f"{index} ")
        if index >= 2:
            sys.stdout.write(f"{index} ")
        return os._exit(1) if index == 4 else index

    output = []
    view = pool.options(on_output=lambda _stream, text: output.append(text))
    results = await view.map(log_index, range(7), chunksize=7, return_exceptions=True)
    assert Path("/tmp/map-log").read_text() == "0 1 2 3 5 6 "
    assert ("".join(output), get_types(results)) == ("2 3 4 5 6 ", {4: offmain.WorkerLost})


async def test_a_crash_while_decoding_fails_one_item():
    items = [0, 1, FailsToDecode(os._exit, 1)]
    results = await pool.map(abs, items, chunksize=3, return_exceptions=True)
    assert (len(results), get_types(results)) == (3, {2: offmain.WorkerLost})


async def test_a_crash_does_not_end_a_suspended_stream():
    def generate_numbers():
        js.Date.now()  # After a call into JavaScript it cannot run again.
        yield from range(100)

    numbers = pool.stream(generate_numbers)
    assert await anext(numbers) == 0
    with raises(offmain.WorkerLost):
        await pool.run(os._exit, 1)
    assert [number async for number in numbers] == [*range(1, 100)]


async def test_closing_an_actor_finishes_a_call_that_was_started_in_the_same_turn():
    actor = await pool.actor(list, [1, 2])

    async def pop_value():
        return await actor.pop()

    started = asyncio.create_task(pop_value())
    await actor.close()
    assert await started == 2


async def test_close_finishes_work_that_was_started_in_the_same_turn():
    local_pool = offmain.Pool(workers=1)

    async def run_call():
        return await local_pool.run(abs, -1)

    async def run_map():
        return await local_pool.map(abs, [-2])

    async def run_nested():
        return await asyncio.gather(run_call(), run_map())

    started = asyncio.gather(
        asyncio.create_task(local_pool.run(abs, -3)), run_call(), run_map(), run_nested()
    )
    await local_pool.close()
    assert await started == [3, 1, [2], [1, [2]]]


# This test is last, because a worker that is terminated inside a C call can keep a core busy in WebKit.
def block_or_return(index, blocks, has_effect):
    if has_effect:
        broadcast_run(index)
    if blocks:
        sum(range(2**31 - 1))
    return index


@cases(False, True)
async def test_killing_a_blocked_task_does_not_fail_its_batch(has_effects):
    view = pool.options(kill_after=0.2)

    async def is_batchable():
        futures = [view.submit(block_or_return, 0, False, False) for _ in range(500)]
        await asyncio.gather(*futures)
        return futures[0]._task.profile.get_batch_size() >= 20

    await wait_until(is_batchable, timeout=40)
    async with count_runs() as runs:
        blocker = view.submit(abs, 0)  # An idle worker would take the first task alone.
        futures = [
            view.submit(block_or_return, index, index == 10, has_effects and index % 3 == 0)
            for index in range(20)
        ]
        await blocker
        await wait_until(lambda: futures[10].state == "running")
        await asyncio.sleep(0.1)
        futures.pop(10).cancel()
        assert await asyncio.gather(*futures) == [*range(10), *range(11, 20)]
        await pool.run(broadcast_run, "last")
        await wait_until(lambda: runs["last"])
    assert set(runs.values()) == {1}


@cases("raises", "prints", "returns-an-instance", "sleeps", "crashes")
async def test_one_unusual_item_in_a_long_chunk(behavior):
    def process(value, unusual_value):
        if value != unusual_value:
            return -value
        if behavior == "raises":
            raise KeyError(value)
        if behavior == "prints":
            print(value)
        elif behavior == "sleeps":
            time.sleep(0.08)
        elif behavior == "crashes":
            os._exit(1)
        return Fraction(-value) if behavior == "returns-an-instance" else -value

    for unusual_value in (100, 4999):
        output = []
        view = pool.options(on_output=lambda _, text, output=output: output.append(text))
        function = partial(process, unusual_value=unusual_value)
        results = await view.map(function, range(5000), chunksize=5000, return_exceptions=True)
        expected = [*range(0, -5000, -1)]
        if behavior in {"raises", "crashes"}:
            expected_type = KeyError if behavior == "raises" else offmain.WorkerLost
            assert type(results.pop(unusual_value)) is expected_type
            del expected[unusual_value]
        assert (results, "".join(output)) == (expected, f"{unusual_value}\n" * (behavior == "prints"))
