"""A callback's round trip, and the reset of a console."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import js

import offmain
from measure import Row, compare_rows

HAS_JSPI = hasattr(js.WebAssembly, "Suspending")
CALL_COUNT = 500 if HAS_JSPI else 20
"""A reply by blob URL takes tens of milliseconds."""
EDITING_TIME = 1
"""Seconds between two runs, in which a standby worker boots."""


def increment(value: int) -> int:
    return value + 1


def call_blocking(handle: offmain.Callback) -> list[int]:
    return [handle(value) for value in range(CALL_COUNT)]


async def call_async(handle: offmain.Callback) -> list[int]:
    return [await handle.call_async(value) for value in range(CALL_COUNT)]


async def compare_callbacks(pool: offmain.Pool) -> None:
    async def call_worker() -> list[int]:
        return [await pool.run(increment, value) for value in range(CALL_COUNT)]

    handle = offmain.callback(increment)
    blocking_name = "a blocking callback, by " + ("JSPI" if HAS_JSPI else "blob URL")
    await compare_rows(
        "One round trip between the page and a worker",
        Row("pool.run", call_worker),
        Row(blocking_name, partial(pool.run, call_blocking, handle), target=0.5 if HAS_JSPI else None),
        Row("call_async", partial(pool.run, call_async, handle)),
        expected=[*range(1, CALL_COUNT + 1)],
        operation_count=CALL_COUNT,
    )


async def compare_resets(pool: offmain.Pool) -> None:
    cleanup = AsyncExitStack()
    console: offmain.Console

    async def start_stock_worker() -> str:
        comlink = await js.peers.startComlink()
        cleanup.callback(comlink.terminate)
        return str(await comlink.increment(1))

    async def use_new_console() -> None:
        nonlocal console
        console = await cleanup.enter_async_context(await pool.console())
        await console.run("count = 100")

    async def use_console_with_standby() -> None:
        await use_new_console()
        await console.reset()
        await console.run("count = 100")
        await asyncio.sleep(EDITING_TIME)

    async def reset_console() -> str | None:
        await console.reset()
        return await console.run("globals().setdefault('count', 1) + 1")

    await compare_rows(
        "From a used interpreter to a fresh one's first result",
        Row("Comlink on stock Pyodide", start_stock_worker, after=cleanup.aclose),
        Row("a console's first reset()", reset_console, 8, before=use_new_console, after=cleanup.aclose),
        Row(
            "a later reset(), with a standby",
            reset_console,
            8,
            before=use_console_with_standby,
            after=cleanup.aclose,
        ),
        expected="2",
        max_rounds=5,
    )


async def main() -> None:
    async with offmain.Pool(workers=1) as pool:
        await compare_callbacks(pool)
        await compare_resets(pool)
