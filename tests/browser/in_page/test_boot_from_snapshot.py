"""A worker restored from a memory snapshot behaves like a newly started one."""

import asyncio
import random
import uuid

import js
import pyodide_js

import offmain


def was_restored():
    return (
        hasattr(pyodide_js._api.config, "_loadSnapshot") and pyodide_js._api.config._loadSnapshot is not None
    )


def list_downloads():
    return [entry.name.rpartition("/")[2] for entry in js.performance.getEntriesByType("resource")]


async def run_in_new_worker(*functions, **settings):
    async with offmain.Pool(1, **settings) as pool:
        return [await pool.run(function) for function in functions]


async def test_the_first_worker_is_a_copy_of_the_page_and_downloads_nothing_large():
    restored, fetched = await run_in_new_worker(was_restored, list_downloads)
    assert restored
    assert not {"pyodide.asm.wasm", "python_stdlib.zip"} & set(fetched), fetched


async def test_all_of_the_standard_library_that_a_boot_imports_is_compiled():
    def list_source_imports():
        import sys

        import offmain._js_api.pool  # noqa: F401

        files = [
            str(getattr(getattr(module, "__spec__", None), "origin", ""))
            for module in [*sys.modules.values()]
        ]
        return [module for module in files if ".zip/" in module and not module.endswith(".pyc")]

    source_files = await run_in_new_worker(list_source_imports)
    assert source_files == [[]]


async def test_with_another_pyodide_later_workers_are_copies_of_the_first():
    elsewhere = "/cors/offmain/pyodide/"
    assert [await run_in_new_worker(was_restored, index_url=elsewhere) for _ in range(2)] == [[False], [True]]


async def test_restored_workers_draw_different_random_numbers():
    draws = [tuple(await run_in_new_worker(random.random, uuid.uuid4)) for _ in range(3)]
    assert len({value for draw in draws for value in draw}) == 6


async def test_a_snapshot_holds_nothing_of_another_pools_initializer():
    def mark():
        import builtins

        builtins.marked = True

    def is_marked():
        import builtins

        return hasattr(builtins, "marked")

    assert await run_in_new_worker(is_marked, initializer=mark) == [True]
    assert await run_in_new_worker(is_marked) == [False]


async def test_a_restored_worker_can_import_grow_await_and_fetch():
    async def exercise():
        import decimal
        import gc

        from pyodide.http import pyfetch

        await asyncio.sleep(0.01)
        response = await pyfetch(f"{js.location.origin}/offmain/page.js")
        gc.collect()
        return str(decimal.Decimal(1) / 4), len(bytes(80 * 2**20)), response.status

    assert await run_in_new_worker(was_restored, exercise) == [True, ("0.25", 80 * 2**20, 200)]
