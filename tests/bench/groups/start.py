"""Time to the first result from a new worker. The files of both sides are in the HTTP cache."""

import os
from contextlib import AsyncExitStack, suppress

import js

import offmain
from measure import Row, compare_rows


def increment(value: int) -> int:
    return value + 1


async def main() -> None:
    cleanup = AsyncExitStack()
    pool: offmain.Pool

    async def start_stock_worker() -> int:
        comlink = await js.peers.startComlink()
        cleanup.callback(comlink.terminate)
        return await comlink.increment(1)

    async def start_pool() -> int:
        nonlocal pool
        pool = await cleanup.enter_async_context(offmain.Pool(workers=2))
        return await pool.run(increment, 1)

    async def replace_worker() -> int:
        with suppress(offmain.WorkerLost):
            await pool.run(os._exit, 1)
        return await pool.run(increment, pool.stats().restarts)

    async def add_worker() -> int:
        await pool.ready(2)
        return await pool.run(increment, pool.stats().workers["idle"] - 1)

    await compare_rows(
        "From no worker to the first result",
        Row("Comlink on stock Pyodide", start_stock_worker, after=cleanup.aclose),
        Row("Pool()", start_pool, target=3, after=cleanup.aclose),
        Row(
            "a replacement, from the crash", replace_worker, target=4, before=start_pool, after=cleanup.aclose
        ),
        Row("a further worker", add_worker, target=4, before=start_pool, after=cleanup.aclose),
        expected=2,
        max_rounds=5,
    )
