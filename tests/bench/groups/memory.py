"""Memory growth over a million calls."""

import gc
from functools import partial

import pyodide_js

import offmain
from measure import Figure, report_figures
from peers import call_concurrently


def increment(value):
    return value + 1


def measure_memory():
    """Return the heap's peak usage, and the live object count, which shows growth within free space."""
    gc.collect()
    return pyodide_js._module._sbrk(0), len(gc.get_objects())


async def measure_memory_after(pool, burst_count):
    for _ in range(burst_count):
        assert await call_concurrently(partial(pool.submit, increment)) == [*range(1, 2001)]
    return *measure_memory(), *await pool.run(measure_memory)


async def main():
    async with offmain.Pool(workers=1) as pool:
        early, late = await measure_memory_after(pool, 50), await measure_memory_after(pool, 450)
    names = [f"the {side}'s {measure}" for side in ("page", "worker") for measure in ("heap", "objects")]
    await report_figures(
        "Memory after a million calls against 100,000",
        *(Figure(name, b / a, "x", maximum=1.1) for name, a, b in zip(names, early, late, strict=True)),
    )
