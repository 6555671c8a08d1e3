"""Awaiters resume on their own event loop, whichever other loops are active on the page or in a worker."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import offmain
from cancellation_helpers import create_pool_getter
from support import cases

get_pool = create_pool_getter()
DEFAULT_LOOP = asyncio.get_running_loop()
SECOND_LOOP = asyncio.new_event_loop()


def double_slowly(number: int) -> int:
    time.sleep(0.02)
    return number * 2


def generate_slowly() -> Iterator[int]:
    yield from map(double_slowly, range(3))


class Doubler:
    def double(self, number: int) -> int:
        return double_slowly(number)


@contextmanager
def keep_loop_active(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Run callbacks on `loop` continually, so that it is the last loop to have run."""

    async def poll() -> None:
        while True:
            await asyncio.sleep(0.005)

    task = loop.create_task(poll())
    try:
        yield
    finally:
        task.cancel()


async def run_on_loop[T](loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> T:
    task = loop.create_task(awaitable)
    await asyncio.wait([task])
    return task.result()


async def check_run() -> None:
    assert await get_pool().run(double_slowly, 1) == 2
    assert await asyncio.gather(*(get_pool().run(double_slowly, number) for number in range(3))) == [0, 2, 4]
    assert await asyncio.wait_for(asyncio.shield(get_pool().submit(double_slowly, 2)), 60) == 4


async def check_map() -> None:
    async def generate_input():
        for number in range(3):
            yield number

    assert await get_pool().map(double_slowly, range(3)) == [0, 2, 4]
    assert [result async for result in get_pool().map(double_slowly, generate_input())] == [0, 2, 4]


async def check_stream() -> None:
    assert [item async for item in get_pool().stream(generate_slowly)] == [0, 2, 4]


async def check_cancellation() -> None:
    started = asyncio.Event()

    def sleep_indefinitely() -> None:
        offmain.progress(0)
        time.sleep(600)

    future = get_pool().options(on_progress=lambda _: started.set()).submit(sleep_indefinitely)
    await started.wait()
    future.cancel()
    assert await future.stopped() == "stopped"


async def check_sliced() -> None:
    items = []
    async for part in offmain.sliced(range(5), budget=0.001):
        items += map(double_slowly_without_suspending, part)
    assert items == [0, 2, 4, 6, 8]
    await offmain.yield_to_browser("background")


def double_slowly_without_suspending(number: int) -> int:
    end = time.monotonic() + 0.005
    while time.monotonic() < end:
        pass
    return number * 2


async def check_lifecycle() -> None:
    own_pool = offmain.Pool(workers=1, reserved=0)
    await own_pool.ready()
    actor = await own_pool.actor(Doubler)
    assert await actor.double(2) == 4
    future = own_pool.submit(double_slowly, 1)
    await own_pool.close()
    assert future.result() == 2


@cases(check_run, check_map, check_stream, check_cancellation, check_sliced, check_lifecycle)
async def test_awaiter_resumes_on_its_loop(check: Callable[[], Awaitable[None]]) -> None:
    for own_loop, other_loop in [(DEFAULT_LOOP, SECOND_LOOP), (SECOND_LOOP, DEFAULT_LOOP)]:
        with keep_loop_active(other_loop):
            await run_on_loop(own_loop, check())


async def test_run_is_a_coroutine_for_any_loop() -> None:
    assert await run_on_loop(SECOND_LOOP, get_pool().run(double_slowly, 1)) == 2


async def test_one_future_resumes_awaiters_on_two_loops() -> None:
    future = get_pool().submit(double_slowly, 1)

    async def get_result_and_loop() -> tuple[int, asyncio.AbstractEventLoop]:
        return await future, asyncio.get_running_loop()

    outcomes = await asyncio.gather(run_on_loop(SECOND_LOOP, get_result_and_loop()), get_result_and_loop())
    assert outcomes == [(2, SECOND_LOOP), (2, DEFAULT_LOOP)]


@cases(double_slowly, double_slowly_without_suspending)
async def test_task_with_two_loops_resumes_after_suspension(double: Callable[[int], int]) -> None:
    """With JSPI, a worker suspends in `time.sleep` and whenever it polls for a cancellation."""

    async def compute_on_two_loops() -> list[int]:
        async def compute() -> int:
            total = 0
            for _ in range(3):
                await asyncio.sleep(0.005)
                total += sum(map(double, [1] * 5))
            return total

        tasks = [asyncio.new_event_loop().create_task(compute()), asyncio.create_task(compute())]
        await asyncio.wait(tasks)
        return [task.result() for task in tasks]

    assert await get_pool().run(compute_on_two_loops) == [30, 30]


async def test_callbacks_run_on_the_submitters_loop() -> None:
    def report_slowly() -> None:
        time.sleep(0.02)
        offmain.progress(1)
        print("output")

    async def get_callback_loops() -> list[asyncio.AbstractEventLoop]:
        loops = asyncio.Queue[asyncio.AbstractEventLoop]()

        async def record_loop(*_: object) -> None:
            await loops.put(asyncio.get_running_loop())

        await get_pool().options(on_progress=record_loop, on_output=record_loop).run(report_slowly)
        return [await loops.get(), await loops.get()]

    for own_loop, other_loop in [(DEFAULT_LOOP, SECOND_LOOP), (SECOND_LOOP, DEFAULT_LOOP)]:
        with keep_loop_active(other_loop):
            assert await run_on_loop(own_loop, get_callback_loops()) == [own_loop] * 2


async def test_worker_keeps_its_loop_after_a_task_starts_another() -> None:
    def start_second_loop() -> int:
        worker_loop_id, loop = get_loop_id(), asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.call_soon(int)
        return worker_loop_id

    def get_loop_id() -> int:
        return id(asyncio.get_running_loop())

    expected = await get_pool().run(start_second_loop)
    await asyncio.sleep(0.1)  # The second loop is now the last one to have run in the worker.
    assert await get_pool().run(get_loop_id) == expected
