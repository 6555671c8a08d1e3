"""`sliced` and `yield_to_browser`."""

import asyncio
import contextvars
import gc
import itertools
import time
import weakref

import js
from pyodide.ffi import create_once_callable

import offmain
from support import cases, hide_page, only_engines, raises, show_page

PRIORITIES = ("user-blocking", "normal", "background")


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


async def flatten(slices: object) -> list:
    return [item async for part in slices for item in part]


@cases("user-blocking", "normal", "background")
async def test_every_item_is_yielded_once_and_in_order(priority: str) -> None:
    assert await flatten(offmain.sliced(range(50_000), 0.001, priority)) == [*range(50_000)]


async def test_no_part_is_empty() -> None:
    for count in range(9):
        parts = [part async for part in offmain.sliced(iter(range(count)))]
        assert all(parts)
        assert sum(map(len, parts)) == count


@cases("user-blocking", "normal", "background")
async def test_the_browser_paints_during_an_endless_loop(priority: str) -> None:
    frames = []
    js.requestAnimationFrame(create_once_callable(frames.append))
    async for _ in offmain.sliced(itertools.count(), priority=priority):
        if frames:
            break
    assert len(frames) == 1


async def test_timers_and_worker_messages_are_handled_during_an_endless_loop() -> None:
    async with offmain.Pool(1) as pool:
        others = asyncio.gather(pool.submit(abs, -3), asyncio.sleep(0.01, "slept"))
        async for _ in offmain.sliced(itertools.count()):
            if others.done():
                break
        assert others.result() == [3, "slept"]


async def test_short_loops_in_a_row_share_the_budget() -> None:
    timer = asyncio.ensure_future(asyncio.sleep(0.01))
    for _ in range(2000):
        async for _ in offmain.sliced([1]):
            spin(0.002)
        if timer.done():
            break
    assert timer.done()


async def test_items_slower_than_the_budget_are_yielded_singly() -> None:
    async for part in offmain.sliced(range(8), budget=0.002):
        assert len(part) == 1
        spin(0.004)


async def test_failing_input_yields_its_earlier_items_before_raising() -> None:
    seen = []
    with raises(ZeroDivisionError):
        async for part in offmain.sliced(1 // (100 - n) for n in range(200)):
            seen += part
    assert len(seen) == 100


async def test_a_newer_loop_supersedes_the_older_one() -> None:
    older, other = (
        asyncio.ensure_future(flatten(offmain.sliced(iter(lambda: spin(0.001), 0), supersedes=key)))
        for key in ("rows", "other")
    )
    await asyncio.sleep(0.02)
    assert await flatten(offmain.sliced("abc", supersedes="rows")) == ["a", "b", "c"]
    with raises(offmain.Superseded, match="'rows'"):
        await older
    assert not other.done()
    other.cancel()
    with raises(asyncio.CancelledError):
        await other


async def test_superseded_loop_yields_nothing_more() -> None:
    parts = []
    with raises(offmain.Superseded):
        async for part in offmain.sliced(range(100), supersedes="rows"):
            parts.append(part)
            offmain.sliced([], supersedes="rows")
    assert parts == [[0]]


async def test_an_abandoned_loop_keeps_neither_its_items_nor_its_key() -> None:
    class Referent:
        pass

    referents = [Referent(), Referent()]
    references = [*map(weakref.ref, referents)]
    async for _ in offmain.sliced([0, referents.pop()], supersedes=referents.pop()):
        break
    gc.collect()
    assert [reference() for reference in references] == [None, None]


async def test_invalid_option_raises_at_the_call_and_supersedes_nothing() -> None:
    running = offmain.sliced([1], supersedes="rows")
    for error, options in [
        (ValueError, {"budget": 0}),
        (ValueError, {"budget": float("nan")}),
        (TypeError, {"budget": "1"}),
        (ValueError, {"priority": "high"}),
        (TypeError, {"supersedes": []}),
    ]:
        with raises(error, match=next(iter(options))):
            offmain.sliced([], **{"supersedes": "rows"} | options)
    with raises(TypeError, match="not iterable"):
        offmain.sliced(5, supersedes="rows")
    assert await flatten(running) == [1]


async def test_a_yield_keeps_the_task_and_its_context() -> None:
    variable, task = contextvars.ContextVar("variable"), asyncio.current_task()
    variable.set("kept")
    await offmain.yield_to_browser()
    assert (variable.get(), asyncio.current_task()) == ("kept", task)


@only_engines("chromium", "firefox")
async def test_urgent_yields_resume_first() -> None:
    order = []

    async def resume(priority: str) -> None:
        await offmain.yield_to_browser(priority)
        order.append(priority)

    loop = asyncio.get_running_loop()
    await asyncio.gather(
        *[asyncio.Task(resume(priority), loop=loop, eager_start=True) for priority in PRIORITIES[::-1]]
    )
    assert order == [*PRIORITIES]


async def test_yielding_is_not_throttled_on_a_hidden_page() -> None:
    await hide_page()
    try:
        # With timers throttled to one per second, this would exceed the test's timeout.
        for priority in PRIORITIES * 100:
            await offmain.yield_to_browser(priority)
        assert await flatten(offmain.sliced(range(20_000), 0.0001, "background")) == [*range(20_000)]
    finally:
        await show_page()
