"""Callbacks and `on_input`, with the blocking mechanism that a page without special headers gets."""

import asyncio
import gc
import os
import sys
import threading
import weakref
from dataclasses import dataclass
from getpass import getpass
from pathlib import Path

import js

import offmain
from cancellation_helpers import create_pool_getter, pop_events, record_event
from support import cases, raises, wait_until

get_pool = create_pool_getter()


@dataclass
class Point:
    x: int


class QuotaError(Exception):
    pass


def call(function, *args, **kwargs):
    return function(*args, **kwargs)


def answer_with(*lines):
    remaining_lines = iter(lines)
    return get_pool().options(on_input=lambda _: next(remaining_lines, None))


class PendingAnswer:
    """A page function that never returns, and records its start and its cancellation."""

    def __init__(self):
        self.started, self.cancelled = asyncio.Event(), asyncio.Event()

    async def __call__(self, *_):
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


async def test_callback_runs_on_the_page_with_the_pages_classes():
    received = []

    def move(point, *, by):
        received.append((point, hasattr(js, "document")))
        return Point(point.x + by)

    handle = offmain.callback(move)

    def task():
        moved = handle(Point(1), by=2)
        return moved, type(moved) is Point, handle

    assert await get_pool().run(task) == (Point(3), True, handle)
    assert received == [(Point(1), True)]
    assert handle(Point(5), by=1) == Point(6)


async def test_call_async_does_not_block_the_worker():
    second_call = asyncio.Event()

    async def wait_for_second(index):
        if index:
            second_call.set()
        await second_call.wait()
        return index

    async def task(handle):
        return await asyncio.gather(handle.call_async(0), handle.call_async(1))

    assert await get_pool().run(task, offmain.callback(wait_for_second)) == [0, 1]


async def test_callback_exception_is_raised_in_the_task():
    async def reject():
        await asyncio.sleep(0)
        raise QuotaError("over", 3)

    def task(handle):
        try:
            handle()
        except QuotaError as error:
            return error.args

    assert await get_pool().run(task, offmain.callback(reject)) == ("over", 3)


async def test_unserializable_values_raise_in_the_task():
    def task(handle, makes_lock):
        try:
            handle(*[threading.Lock()] * makes_lock)
        except offmain.SerializationError as error:
            return str(error)

    handle = offmain.callback(lambda *_: [threading.Lock()])
    assert "callback's result" in await get_pool().run(task, handle, False)
    assert "callback's arguments" in await get_pool().run(task, handle, True)
    with raises(TypeError, "takes a function, not int"):
        offmain.callback(3)


async def test_result_may_contain_a_shared_value_and_another_callback():
    def get_parts():
        return get_pool().share([1, 2]), offmain.callback(sum)

    def task(handle):
        numbers, add = handle()
        handle()  # The page could collect the first result meanwhile.
        return add(numbers)

    assert await get_pool().run(task, offmain.callback(get_parts)) == 3


async def test_callback_sees_the_output_and_files_that_preceded_it():
    output = []

    def task(handle):
        print("written", end="")
        Path("for_callback.txt").write_text("text")
        return handle()

    handle = offmain.callback(lambda: ("".join(output), Path("for_callback.txt").read_text()))
    view = get_pool().options(on_output=lambda _, text: output.append(text))
    assert await view.run(task, handle) == ("written", "text")


async def test_callback_submits_tasks_while_every_worker_and_the_queue_are_full():
    async with offmain.Pool(workers=1, reserved=0, max_queued=2) as pool:

        async def add_squares(number):
            return await pool.run(pow, number, 2) + sum(await pool.map(abs, [-1, -1, -1]))

        handle = offmain.callback(add_squares)
        assert await asyncio.gather(*(pool.run(call, handle, n) for n in range(5))) == [3, 4, 7, 12, 19]
        assert sum(pool.stats().workers.values()) == 2


async def test_handle_is_freed_when_its_tasks_end():
    handle = offmain.callback(lambda number: number + 1)
    reference, results = weakref.ref(handle), get_pool().map(call, [handle] * 2, [1, 2])
    del handle
    gc.collect()
    assert await results == [2, 3]
    del results
    gc.collect()
    assert reference() is None


async def test_initializer_and_actor_keep_their_callbacks():
    class Counter:
        def __init__(self, handle):
            self.handle = handle

        def notify(self):
            handle, self.handle = self.handle, None
            return handle("actor")

    events = []
    initializer_args = (offmain.callback(events.append), "initializer")
    async with offmain.Pool(workers=1, initializer=call, initargs=initializer_args) as pool:
        await pool.ready()
        handle = offmain.callback(events.append)
        reference, actor = weakref.ref(handle), await pool.actor(Counter, handle)
        del handle
        gc.collect()
        await actor.notify()
        gc.collect()
        assert (events, reference()) == (["initializer", "initializer", "actor"], None)


async def test_cleanup_of_a_cancelled_task_can_call_the_page():
    def task(wait, notify):
        try:
            wait()
        finally:
            record_event(notify())

    answer = PendingAnswer()
    future = get_pool().submit(task, offmain.callback(answer), offmain.callback(lambda: "notified"))
    await answer.started.wait()
    future.cancel()
    assert (await future.stopped(), await get_pool().run(pop_events)) == ("stopped", ["notified"])
    await answer.cancelled.wait()


async def test_crash_cancels_the_page_function():
    async def task(handle):
        waiter = asyncio.create_task(handle.call_async())
        await asyncio.wait([waiter], timeout=0.05)
        os.abort()

    with raises(offmain.WorkerLost):
        await get_pool().run(task, offmain.callback(answer := PendingAnswer()))
    await answer.cancelled.wait()


@cases(False, True)
async def test_closing_the_pool_ends_a_waiter(cancel):
    pool = offmain.Pool(workers=1, on_input=(answer := PendingAnswer()))
    future = pool.submit(lambda: input())  # noqa: PLW0108
    await answer.started.wait()
    await pool.close(cancel=cancel)
    with raises(offmain.PoolClosed):
        await future
    await answer.cancelled.wait()


async def test_prompt_follows_earlier_output_and_is_not_printed():
    events = []

    async def read_line(prompt):
        events.append(("prompt", prompt))
        return "Ada"

    def task():
        print("Hello", end="")
        print(input("Name? "), sys.stdin.readline(), end="")

    view = get_pool().options(on_input=read_line, on_output=lambda *event: events.append(event))
    await view.run(task)
    assert events == [("stdout", "Hello"), ("prompt", "Name? "), ("prompt", ""), ("stdout", "Ada Ada\n")]


async def test_each_way_to_read_standard_input():
    def task():
        with open(0) as file:
            first_line = file.readline()
        parts = [first_line, os.read(0, 99), sys.stdin.buffer.readline(), sys.stdin.read(1), input()]
        return [*parts, [*sys.stdin], sys.stdin.read()]

    view = answer_with("a", "b\n", "c", "éz", "two\nlines", "")
    assert await view.run(task) == ["a\n", b"b\n", b"c\n", "é", "z", ["two\n", "lines\n", "\n"], ""]


async def test_unread_input_stays_with_its_task():
    def read_characters():
        for _ in range(4):
            yield sys.stdin.read(1)

    assert await answer_with("first\nsecond").run(lambda: sys.stdin.read(1)) == "f"
    assert await answer_with("own").run(input) == "own"
    assert [character async for character in answer_with("abcd").stream(read_characters)] == [*"abcd"]
    assert await answer_with("x", "y").map(lambda _: input(), range(2)) == ["x", "y"]


async def test_bad_input():
    with raises(EOFError, "on_input"):
        await get_pool().run(lambda: input("?"))
    with raises(EOFError, "on_input"):
        await get_pool().run(lambda: sys.stdin.read())  # noqa: PLW0108
    with raises(EOFError, "EOF when reading a line"):
        await answer_with().run(lambda: input("?"))
    with raises(TypeError, "on_input must return a str or None, not int"):
        await answer_with(7).run(lambda: input("?"))
    with raises(TypeError, "on_input"):
        get_pool().options(on_input="text")


async def test_tasks_with_different_input_are_not_deduplicated():
    futures = [answer_with(line).options(dedupe=True).submit(lambda: input("?")) for line in "ab"]
    assert await asyncio.gather(*futures) == ["a", "b"]


async def test_waiting_task_does_not_delay_the_rest_of_its_batch():
    def task(handle):
        return handle and handle()

    async with offmain.Pool(workers=2, reserved=0) as pool:
        await pool.ready(2)
        await asyncio.gather(*(pool.run(task, None) for _ in range(300)))
        handle = offmain.callback(PendingAnswer())
        futures = [pool.submit(task, handle if index == 5 else None) for index in range(100)]
        waiter = futures.pop(5)
        await wait_until(lambda: all(future.done() for future in futures))
        waiter.cancel()
        assert await waiter.stopped() == "stopped"


async def test_item_that_called_the_page_does_not_run_again_after_a_crash():
    calls = []
    handle = offmain.callback(calls.append)

    def task(number):
        if number == 1:
            handle(number)
        return os.abort() if number == 2 else number

    results = await get_pool().map(task, range(4), chunksize=4, return_exceptions=True)
    assert (calls, results[:2], type(results[2]), results[3]) == ([1], [0, 1], offmain.WorkerLost, 3)


async def test_getpass_reads_from_on_input():
    view = get_pool().options(on_input=lambda prompt: f"answer to {prompt}")
    assert await view.run(lambda: getpass("PIN: ")) == "answer to PIN: "


async def test_callback_that_awaits_its_own_actor_raises():
    class Counter:
        count = 0

        def call(self, callback):
            return callback()

        def increment(self):
            self.count += 1
            return self.count

    async def await_increment():
        return await counter.increment()

    def start_increment():
        futures.append(counter.increment())

    futures = []
    async with await get_pool().actor(Counter) as counter:
        with raises(RuntimeError, "cannot await increment"):
            await counter.call(offmain.callback(await_increment))
        await counter.call(offmain.callback(start_increment))
        assert await futures[0] == 1
