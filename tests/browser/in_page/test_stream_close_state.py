"""Closing a stream leaves no partial state for a later task."""

import importlib
from pathlib import Path
from types import ModuleType

from cancellation_helpers import create_pool_getter, get_worker_id, wait_for_baseline
from support import cases

get_pool = create_pool_getter()

SOURCE = """
import asyncio, itertools

ROWS = []
count_rows = lambda: len(ROWS)

def load(row_count):
    for index in itertools.islice(itertools.count(), row_count):
        ROWS.append(index)
        yield index

async def load_async(row_count):
    for index in load(row_count):
        if index % 1000 == 0:
            await asyncio.sleep(0)
        yield index

def read_endlessly():
    while True:
        yield len(ROWS)
"""


def create_module(name: str) -> ModuleType:
    Path(f"{name}.py").write_text(SOURCE)
    importlib.invalidate_caches()
    return importlib.import_module(name)


@cases("load", "load_async")
async def test_a_stream_that_has_changed_state_is_run_to_its_end(name: str) -> None:
    module = create_module(f"streaming_{name}")
    stream = get_pool().stream(getattr(module, name), 20_000)
    assert await anext(stream) == 0
    assert await get_pool().run(module.count_rows) < 20_000  # The stream is suspended.
    stream.cancel()
    await stream.stopped()
    assert await get_pool().run(module.count_rows) == 20_000


async def test_a_stream_that_only_reads_state_is_closed() -> None:
    module, first_worker = create_module("streaming_reader"), await get_pool().run(get_worker_id)
    await wait_for_baseline(get_pool())
    stream = get_pool().stream(module.read_endlessly)
    assert await anext(stream) == 0
    stream.cancel()
    assert await stream.stopped() == "stopped"
    assert await get_pool().run(get_worker_id) == first_worker


async def test_endless_stream_that_has_changed_state_is_killed() -> None:
    module = create_module("streaming_endless")
    stream = get_pool().options(kill_after=0.5).stream(module.load, None)
    assert await anext(stream) == 0
    stream.cancel()
    assert await stream.stopped() == "killed"
    assert await get_pool().run(module.count_rows) == 0
