"""The points at which cancellation may be raised, and the task API that controls them."""

import asyncio
import importlib
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

import js

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    create_pool_getter,
    loop_forever,
    pop_events,
    record_event,
    spin_with_cleanup,
    wait_until_started,
    work_until_cancel_requested,
)
from support import cases, raises, wait_until

get_pool = create_pool_getter()
CACHE = None


def write_module(name: str, source: str) -> None:
    Path(f"{name}.py").write_text(f"from cancellation_helpers import *\n{source}")
    importlib.invalidate_caches()


@cases(("auto", "."), (True, sysconfig.get_path("purelib")))
async def test_import_is_not_interrupted(case: tuple) -> None:
    interrupt, directory = case
    name = f"slow_to_import_{interrupt}"
    write_module(f"{directory}/{name}", "work_until_cancel_requested()\nrecord_event('imported')")

    def import_and_spin() -> None:
        try:  # Cancellation may be raised on the first line after the import.
            importlib.import_module(name)
            loop_forever()
        finally:
            record_event("cleaned up")

    future = get_pool().options(interrupt=interrupt).submit(import_and_spin)
    assert await cancel_and_wait(future) == "stopped"
    assert await get_pool().run(pop_events) == ["imported", "cleaned up"]


async def test_interrupt_true_cancels_the_import_of_a_user_module() -> None:
    write_module("imports_endless", "import endless_import")
    write_module("endless_import", "spin_with_cleanup()")
    future = get_pool().options(interrupt=True).submit(importlib.import_module, "imports_endless")
    assert await cancel_and_wait(future) == "stopped"
    assert await get_pool().run(pop_events) == ["cleaned up"]
    assert not await get_pool().run(lambda: {"imports_endless", "endless_import"} & sys.modules.keys())


async def test_initializer_is_not_interrupted() -> None:
    def initialize() -> None:
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            offmain.checkpoint()
        record_event("initialized")

    async with offmain.Pool(workers=1, initializer=initialize) as local_pool:
        cancelled = local_pool.submit(spin_with_cleanup)
        await wait_until(
            lambda: local_pool._engine.scheduler.workers[0].boot_stage == "running the initializer"
        )
        cancelled.cancel()
        assert (await cancelled.stopped(), await local_pool.run(pop_events)) == (
            "not-started",
            ["initialized"],
        )


async def test_argument_decoding_is_not_interrupted() -> None:
    class SlowToDecode:
        def __reduce__(self) -> tuple:
            return work_until_cancel_requested, ()

    def spin_with(_argument: object) -> None:
        spin_with_cleanup()

    assert await cancel_and_wait(get_pool().submit(spin_with, SlowToDecode())) == "stopped"


async def test_with_blocks_and_slow_clean_up_run_to_their_end() -> None:
    class Resource:
        def __enter__(self) -> None:
            pop_events()

        def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
            work_until_cancel_requested()
            time.sleep(0.05)
            record_event(exception_type.__name__)

    def use_resource() -> None:
        with Resource():
            try:
                loop_forever()
            except Exception:
                record_event("swallowed")

    assert await cancel_and_wait(get_pool().submit(use_resource)) == "stopped"
    assert await get_pool().run(pop_events) == ["CancelledError"]


async def test_cancellation_raised_in_a_finalizer_is_raised_again() -> None:
    class SlowToFree:
        def __del__(self) -> None:
            loop_forever()

    def free_and_spin() -> None:
        try:
            SlowToFree()
            loop_forever()
        finally:
            record_event("cleaned up")

    assert await cancel_and_wait(get_pool().submit(free_and_spin)) == "stopped"
    assert await get_pool().run(pop_events) == ["cleaned up"]


async def test_polling_does_not_consume_the_tasks_recursion_limit() -> None:
    def work_at_the_limit() -> str:
        def work(depth: int) -> str:
            if depth:
                return work(depth - 1)
            end = time.monotonic() + 0.1
            while time.monotonic() < end:
                pass
            return "completed"

        frame, used = sys._getframe(), 0
        while frame:
            frame, used = frame.f_back, used + 1
        return work(sys.getrecursionlimit() - used - 3)

    assert await get_pool().run(work_at_the_limit) == "completed"


INDEXES = {
    "rebound": "INDEX = None\ndef start():\n    global INDEX\n    INDEX = {}",
    "filled": "INDEX = {}\ndef start():\n    pass",
}
LOOK_UP = """
def look_up(key):
    if not INDEX:
        start()
        INDEX["first"] = 1
        work_until_cancel_requested()
        INDEX["last"] = 2
    return INDEX.get(key)
"""


@cases("rebound", "filled")
async def test_global_index_is_not_left_incomplete(mutation: str) -> None:
    write_module(f"index_{mutation}", INDEXES[mutation] + LOOK_UP)
    look_up = importlib.import_module(f"index_{mutation}").look_up
    search = get_pool().options(supersedes="search")
    first = await wait_until_started(search.submit(look_up, "first"))
    assert await search.run(look_up, "last") == 2
    assert await first.stopped() == "finished"
    assert (
        await cancel_and_wait(get_pool().submit(loop_forever)) == "stopped"
    )  # The completed change defers no later cancellation.


async def test_interrupt_true_cancels_a_task_that_has_changed_a_global() -> None:
    write_module("index_forced", INDEXES["filled"] + LOOK_UP)
    look_up = importlib.import_module("index_forced").look_up
    assert await cancel_and_wait(get_pool().options(interrupt=True).submit(look_up, "first")) == "stopped"
    assert await get_pool().run(look_up, "last") is None


async def test_initializer_global_is_not_left_incomplete() -> None:
    def initialize() -> None:
        global CACHE
        CACHE = {}

    def look_up(key: str) -> int | None:
        if not CACHE:
            CACHE["first"] = 1
            work_until_cancel_requested()
            CACHE["last"] = 2
        return CACHE.get(key)

    async with offmain.Pool(workers=1, initializer=initialize) as local_pool:
        assert await cancel_and_wait(local_pool.submit(look_up, "first")) == "finished"
        assert await local_pool.run(look_up, "last") == 2


PACKAGE = """
from offmain._worker.task_context import get_active_task
import offmain

CACHE = {}

def fill():
    CACHE.clear()
    CACHE["first"] = 1
    offmain.progress(0)
    call = get_active_task()
    while call not in call.services.interrupter._package_call_guard._deadlines:
        pass
    CACHE["last"] = 2

def look_up(key):
    fill()
    return CACHE[key]

def items(key):
    yield look_up(key)

def never_return():
    offmain.progress(0)
    while True:
        pass
"""


def install_package() -> Any:
    Path(offmain.__path__[0]).with_name("lazy_package.py").write_text(PACKAGE)
    importlib.invalidate_caches()
    return importlib.import_module("lazy_package")


@cases("look_up", "items")
async def test_package_cache_is_not_left_incomplete(name: str) -> None:
    package = install_package()

    def task() -> None:
        pop_events()
        next(package.items("last")) if name == "items" else package.look_up("last")
        record_event("continued")

    assert await cancel_and_wait(get_pool().submit(task)) == "stopped"
    assert await get_pool().run(lambda: (package.CACHE, pop_events())) == ({"first": 1, "last": 2}, [])


async def test_long_call_into_a_package_is_eventually_interrupted() -> None:
    assert await cancel_and_wait(get_pool().submit(install_package().never_return)) == "stopped"


async def test_interrupt_false_waits_for_a_checkpoint() -> None:
    def run_to_cancellation_point() -> None:
        work_until_cancel_requested()
        time.sleep(0.05)
        record_event("reached the checkpoint")
        offmain.checkpoint()
        record_event("continued")

    assert (
        await cancel_and_wait(get_pool().options(interrupt=False).submit(run_to_cancellation_point))
        == "stopped"
    )
    assert await get_pool().run(pop_events) == ["reached the checkpoint"]


async def test_interrupt_false_waits_for_an_await() -> None:
    async def run_to_cancellation_point() -> None:
        work_until_cancel_requested()
        record_event("reached the await")
        await asyncio.Event().wait()

    assert (
        await cancel_and_wait(get_pool().options(interrupt=False).submit(run_to_cancellation_point))
        == "stopped"
    )
    assert await get_pool().run(pop_events) == ["reached the await"]


async def test_shields_nest_and_cover_checkpoints_and_awaits() -> None:
    async def run_shielded() -> None:
        with offmain.shield():
            with offmain.shield():
                work_until_cancel_requested()
            offmain.checkpoint()
            await asyncio.sleep(0.05)
            record_event("completed")
        record_event("continued")

    assert await cancel_and_wait(get_pool().submit(run_shielded)) == "stopped"
    assert await get_pool().run(pop_events) == ["completed"]


async def test_cancellation_is_raised_after_a_shield_exits_with_an_error() -> None:
    async def run_shielded() -> None:
        try:
            with offmain.shield():
                work_until_cancel_requested()
                await asyncio.sleep(0.05)
                raise KeyError
        except KeyError:
            await asyncio.Event().wait()

    assert await cancel_and_wait(get_pool().submit(run_shielded)) == "stopped"


async def test_kill_after_applies_inside_a_shield() -> None:
    def run_shielded() -> None:
        with offmain.shield():
            loop_forever()

    assert await cancel_and_wait(get_pool().options(kill_after=0.2).submit(run_shielded)) == "killed"


async def test_time_left_uses_the_earlier_deadline() -> None:
    def read_time_left_twice() -> tuple[float, float]:
        before = offmain.time_left()
        time.sleep(0.05)
        return before, offmain.time_left()

    assert await get_pool().run(offmain.time_left) is None
    for limits in ({"timeout": 50}, {"run_timeout": 50}, {"timeout": 900, "run_timeout": 50}):
        before, after = await get_pool().options(**limits).run(read_time_left_twice)
        assert 20 < after < before - 0.04 < 50


async def test_abort_signal_ends_a_fetch() -> None:
    async def download(url: str) -> None:
        signal = offmain.abort_signal()
        response = js.fetch(url, signal=signal)
        record_event(signal.aborted)
        offmain.progress(0)
        try:
            await asyncio.Event().wait()
        finally:
            try:
                await response
            except Exception as error:
                record_event(error.name)

    assert (
        await cancel_and_wait(get_pool().submit(download, f"{js.location.origin}/stalled=*.html/blank.html"))
        == "stopped"
    )
    assert await get_pool().run(pop_events) == [False, "AbortError"]


async def test_time_sleep_keeps_its_duration_and_its_errors() -> None:
    def measure_sleep() -> float:
        start = time.monotonic()
        time.sleep(0.11)
        return time.monotonic() - start

    assert await get_pool().run(measure_sleep) >= 0.11
    with raises(TypeError):
        await get_pool().run(time.sleep, "long")


async def test_task_api_is_a_no_op_on_the_page() -> None:
    with offmain.shield():
        offmain.checkpoint()
    assert offmain.time_left() is None
    with raises(RuntimeError, "only inside a task"):
        offmain.abort_signal()
