"""Checks that time scales linearly with input size, and that memory stays constant."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from functools import partial

import js
import pyodide_js
from pyodide.ffi import to_js

import offmain
from measure import Figure, Row, compare_rows, report_figures

MAX_GROWTH_MIB = 8
MIN_SCALING_RATIO = 0.8
LINE = "x" * 199 + "\n"


def get_heap_bytes() -> int:
    """Return the size of the heap, which never shrinks and so is the peak usage."""
    return pyodide_js._module.HEAPU8.length


def negate(value: int) -> int:
    return -value


def generate_negatives(count: int) -> Iterator[int]:
    yield from range(0, -count, -1)


def count_lines(file: js.File) -> int:
    with offmain.open(file) as lines:
        return sum(line == LINE for line in lines)


async def read_negatives(results: AsyncIterable[int], count: int) -> bool:
    total = 0
    async for result in results:
        total -= result
    return total == count * (count - 1) // 2


async def map_items(pool: offmain.Pool, count: int) -> bool:
    return await read_negatives(pool.map(negate, range(count)), count)


async def stream_items(pool: offmain.Pool, count: int) -> bool:
    return await read_negatives(pool.stream(generate_negatives, count), count)


async def read_file(pool: offmain.Pool, size: int) -> bool:
    megabyte = js.Blob.new(to_js([LINE * (10**6 // len(LINE))]))
    file = js.File.new(to_js([megabyte] * (size // 10**6)), "lines.txt")
    return await pool.run(count_lines, file) == size // len(LINE)


async def compare_sizes(
    title: str, run_workload: Callable[[offmain.Pool, int], Awaitable[bool]], size: int
) -> None:
    async with offmain.Pool(workers=1) as pool:

        async def run_small_inputs() -> bool:
            return all([await run_workload(pool, size // 10) for _ in range(10)])

        await run_workload(pool, size // 10)
        page, worker = get_heap_bytes(), await pool.run(get_heap_bytes)
        large_row = Row("all of it, once", partial(run_workload, pool, size), MIN_SCALING_RATIO)
        await compare_rows(
            title, Row("a tenth of it, ten times", run_small_inputs), large_row, expected=True, max_rounds=2
        )
        page, worker = get_heap_bytes() - page, await pool.run(get_heap_bytes) - worker
    await report_figures(
        f"{title}: heap growth beyond a tenth",
        Figure("page", page / 2**20, "MiB", maximum=MAX_GROWTH_MIB),
        Figure("worker", worker / 2**20, "MiB", maximum=MAX_GROWTH_MIB),
    )


async def compare_stream_with_map(count: int) -> None:
    async with offmain.Pool(workers=1) as pool:
        await compare_rows(
            "A million numbers",
            Row("pool.map", partial(map_items, pool, count)),
            Row("pool.stream", partial(stream_items, pool, count), 0.5),
            expected=True,
            max_rounds=3,
        )


async def main() -> None:
    await compare_stream_with_map(10**6)
    await compare_sizes("A map of a million items", map_items, 10**6)
    await compare_sizes("A stream of a million items", stream_items, 10**6)
    await compare_sizes("A 300 MB file, line by line", read_file, 300 * 10**6)
