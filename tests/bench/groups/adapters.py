"""The adapters for existing programs: their cost for each task, and their speed-up on a second worker."""

import asyncio
from functools import partial

import js
import pyodide_js

import offmain
from measure import Row, compare_rows
from offmain import futures, multiprocessing

TINY_TASK_COUNT = 2000
CPU_TASK_COUNT = 8
LIMIT = 2_000_000
WITHIN_ONE_AND_A_HALF = round(1 / 1.5, 2)
CAN_BLOCK = hasattr(js.WebAssembly, "Suspending")
"""Without JSPI, the rows use the awaitable forms."""


def increment(value):
    return value + 1


def sum_squares(limit):
    total = 0
    for value in range(limit):
        total += value * value
    return total


async def run_with_submit(pool, function, values):
    return await asyncio.gather(*(pool.submit(function, value) for value in values))


async def run_with_executor_submit(executor, function, values):
    submitted = [executor.submit(function, value) for value in values]
    return [future.result() if CAN_BLOCK else await future for future in submitted]


async def run_with_executor_map(executor, function, values):
    results = executor.map(function, values)
    return [*results] if CAN_BLOCK else [result async for result in results]


async def run_with_apply_async(pool, function, values):
    submitted = [pool.apply_async(function, (value,)) for value in values]
    return [result.get() if CAN_BLOCK else await result for result in submitted]


async def run_with_pool_map(pool, function, values):
    return pool.map(function, values) if CAN_BLOCK else await pool.map_async(function, values)


async def run_with_joblib(worker_count, function, values):
    import joblib

    calls = map(joblib.delayed(function), values)
    if CAN_BLOCK and worker_count > 1:  # `Parallel` runs a single job on the page.
        return joblib.Parallel(worker_count, backend="offmain")(calls)
    return await offmain.joblib.gather(calls, worker_count)


async def run_with_dask(worker_count, function, values):
    from dask.task_spec import Task

    graph = {f"task-{index}": Task(f"task-{index}", function, value) for index, value in enumerate(values)}
    if CAN_BLOCK:
        return [*offmain.dask.get(graph, [*graph], num_workers=worker_count)]
    return [*await offmain.dask.get_async(graph, [*graph], num_workers=worker_count)]


async def install_libraries():
    await pyodide_js.loadPackage("micropip", messageCallback=lambda _: None)
    import micropip

    micropip.set_index_urls(f"{js.location.origin}/simple")
    await micropip.install(["joblib", "click", "fsspec", "packaging", "partd", "pyyaml", "toolz"])
    await micropip.install("dask", deps=False)  # It pins a cloudpickle that is older than the bundle's.
    import offmain.dask
    import offmain.joblib  # noqa: F401


def create_runners(worker_count):
    executor, pool = futures.ProcessPoolExecutor(worker_count), multiprocessing.Pool(worker_count)
    return {
        "ProcessPoolExecutor.submit": partial(run_with_executor_submit, executor),
        "ProcessPoolExecutor.map": partial(run_with_executor_map, executor),
        "multiprocessing.Pool.apply_async": partial(run_with_apply_async, pool),
        "multiprocessing.Pool.map": partial(run_with_pool_map, pool),
        "joblib": partial(run_with_joblib, worker_count),
        "dask": partial(run_with_dask, worker_count),
    }


async def main():
    await install_libraries()
    one_worker, two_workers = create_runners(1), create_runners(2)
    for name in ("ProcessPoolExecutor.map", "multiprocessing.Pool.map", "joblib", "dask"):
        arguments = (sum_squares, [LIMIT] * CPU_TASK_COUNT)
        await compare_rows(
            f"{CPU_TASK_COUNT} CPU-bound tasks through {name}",
            Row("one worker", partial(one_worker[name], *arguments)),
            Row("two workers", partial(two_workers[name], *arguments), target=1.8),
            expected=[(LIMIT - 1) * LIMIT * (2 * LIMIT - 1) // 6] * CPU_TASK_COUNT,
        )
    async with offmain.Pool(workers=2) as pool:
        await pool.ready(workers=2)
        arguments = (increment, range(TINY_TASK_COUNT))
        await compare_rows(
            "2,000 tiny tasks through each adapter",
            Row("pool.submit", partial(run_with_submit, pool, *arguments)),
            *(
                Row(name, partial(run, *arguments), target=WITHIN_ONE_AND_A_HALF)
                for name, run in two_workers.items()
            ),
            expected=[*range(1, TINY_TASK_COUNT + 1)],
        )
