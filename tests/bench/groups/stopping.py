"""Cancellation latency and polling overhead, on a page that is not cross-origin isolated."""

import asyncio
import random
from functools import partial

import js

import offmain
from measure import Row, compare_rows

ITERATION_COUNT = 3_000_000


def increment(value: int) -> int:
    return value + 1


def spin() -> None:
    offmain.progress(0)
    while True:
        pass


def sum_in_loop(count: int) -> int:
    total = 0
    for number in range(count):
        total += number & 7
    return total


def sum_without_interrupts(count: int) -> int:
    """With no interrupt buffer, which is how stock Pyodide runs."""
    import pyodide_js

    pyodide_js.setInterruptBuffer(None)
    try:
        return sum_in_loop(count)
    finally:
        pyodide_js.setInterruptBuffer(True)  # The worker keeps its own buffer.


async def main() -> None:
    stock, running = await js.peers.startComlink(), None

    async def kill_and_reboot() -> tuple[int, int]:
        """The old worker is idle, which favours this side: a busy one can run on for a while."""
        nonlocal stock
        stock.terminate()
        stock = await js.peers.startComlink()
        return await stock.increment(1), 0

    async def start_loop() -> None:
        nonlocal running
        running = pool.submit(spin)
        while running.progress is None:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(random.uniform(0.05, 0.1))  # A random offset between two polls.

    async def cancel_and_call() -> tuple[int, int]:
        running.cancel()
        return await pool.run(increment, 1), pool.stats().restarts

    async with offmain.Pool(workers=1) as pool:
        await compare_rows(
            "From cancelling a tight loop to the next result",
            Row("kill and reboot stock Pyodide", kill_and_reboot),
            Row("future.cancel()", cancel_and_call, target=50, before=start_loop),
            expected=(2, 0),
        )
        stock.terminate()
        await compare_rows(
            f"A tight loop of {ITERATION_COUNT:,} turns",
            Row("with interrupts off", partial(pool.run, sum_without_interrupts, ITERATION_COUNT)),
            Row("stoppable", partial(pool.run, sum_in_loop, ITERATION_COUNT), target=0.91),
            expected=ITERATION_COUNT // 8 * sum(range(8)),
        )
