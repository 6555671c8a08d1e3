import os
from contextlib import suppress

import js

import offmain
from tasks import compute


async def measure_replacement(pool: offmain.Pool) -> None:
    with suppress(offmain.WorkerLost):
        await pool.run(os._exit, 1)
    start_time = js.performance.now()
    js.recordResult("worker", await pool.run(compute), start_time)


async with offmain.Pool() as pool:
    js.recordResult("visit", await pool.run(compute), 0)
    await js.waitUntilIdle()
    await measure_replacement(pool)
js.finishVisit()
