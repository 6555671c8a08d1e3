"""A failed boot raises a `BootError` that names the cause. A slow boot does not fail."""

import asyncio
import os
import sys
import time

import js

import offmain
from support import cases, raises, wait_until


def get_faulty_origin(*faults: str) -> str:
    return "/".join([js.location.origin, *faults])


def inject_pyodide_faults(*faults: str) -> dict[str, str]:
    return {"index_url": f"{get_faulty_origin(*faults)}/offmain/pyodide/"}


def inject_script_faults(*faults: str) -> dict[str, str]:
    return {"worker_url": f"{get_faulty_origin(*faults)}/offmain/worker.js"}


def fail() -> None:
    raise LookupError("no such model")


async def assert_no_workers_or_timers(pool: offmain.Pool) -> None:
    await asyncio.sleep(0.15)  # Longer than the first back-off.
    assert (sum(pool.stats().workers.values()), pool._engine.connections) == (0, {})
    assert pool._engine.scheduler.next_advance_time == float("inf")


@cases(
    (inject_pyodide_faults("missing=*.wasm"), r"pyodide\.asm\.wasm.*404"),
    (inject_pyodide_faults("corrupt=*.wasm"), r"pyodide\.asm\.wasm"),
    (inject_pyodide_faults("stalled=*.wasm") | {"boot_timeout": 1.5}, r"boot_timeout.*stalled="),
    (inject_pyodide_faults("missing=*.zip"), r"python_stdlib.*404"),
    (inject_pyodide_faults("missing=pyodide.asm.mjs"), r"pyodide\.asm\.mjs"),
    (inject_script_faults("missing=worker.js"), r"worker script .*worker\.js"),
    ({"initializer": fail}, "LookupError: no such model"),
    ({"initializer": sys.exit, "initargs": [3]}, "SystemExit: 3.*initializer"),
    ({"initializer": os._exit, "initargs": [3]}, r"exit\(3\).*initializer"),
)
async def test_boot_error_names_the_cause_and_leaves_no_worker(case: tuple) -> None:
    settings, cause = case
    async with offmain.Pool(workers=2, **settings) as pool:
        futures = [pool.submit(abs, -1) for _ in range(3)]
        with raises(offmain.BootError, cause):
            await pool.ready()
        for future in futures:
            with raises(offmain.BootError, cause):
                await future
        await assert_no_workers_or_timers(pool)


async def test_failed_boot_is_retried() -> None:
    async with offmain.Pool(workers=1, **inject_pyodide_faults("missing=*.wasm", "times=1")) as pool:
        assert await pool.run(abs, -1) == 1


async def test_later_submit_restarts_the_boot() -> None:
    async with offmain.Pool(workers=1, **inject_script_faults("missing=worker.js", "times=3")) as pool:
        with raises(offmain.BootError):
            await pool.run(abs, -1)
        assert await pool.run(abs, -2) == 2


async def test_download_progress_extends_boot_timeout() -> None:
    start = time.monotonic()
    async with offmain.Pool(
        workers=1, boot_timeout=13, **inject_pyodide_faults("slow=*.wasm", "seconds=15")
    ) as pool:
        assert await pool.run(abs, -1) == 1
    assert time.monotonic() - start > 15


async def test_other_workers_run_tasks_while_one_boot_stalls() -> None:
    async def stall_first_worker() -> None:
        from pyodide.ffi import create_proxy

        lock_result = js.Promise.withResolvers()

        def hold_lock(lock: object) -> object:
            lock_result.resolve(bool(lock))
            return js.Promise.withResolvers().promise if lock else None

        js.navigator.locks.request("first", js.JSON.parse('{"ifAvailable": true}'), create_proxy(hold_lock))
        if await lock_result.promise:
            await asyncio.Event().wait()

    async with offmain.Pool(workers=3, initializer=stall_first_worker) as pool:
        all_ready = asyncio.create_task(pool.ready(workers=3))
        assert await asyncio.gather(*(pool.submit(abs, -number) for number in range(20))) == [*range(20)]
        await wait_until(lambda: pool.stats().workers["idle"] == 2)
        assert pool.stats().workers["booting"] == 1
        all_ready.cancel()
