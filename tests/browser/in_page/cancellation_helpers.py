"""Task functions and waits shared by the tests of cancellation and failure."""

import asyncio
import sys
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import js
from pyodide.ffi import create_proxy

import offmain
from support import wait_until

CHANNEL = "runs"
HANDSHAKE = "handshake"


def get_worker_state() -> dict[str, Any]:
    """Return per-worker state. It is on `sys`, because mutating this module defers cancellation."""
    return vars(sys).setdefault("test_state", {"id": uuid.uuid4().hex, "events": []})


def get_worker_id() -> str:
    return get_worker_state()["id"]


def record_event(event: object) -> None:
    get_worker_state()["events"].append(event)


def pop_events() -> list[object]:
    events, get_worker_state()["events"] = get_worker_state()["events"], []
    return events


def loop_forever() -> None:
    offmain.progress(0)
    while True:
        pass


def spin_with_cleanup() -> None:
    try:
        loop_forever()
    finally:
        record_event("cleaned up")


async def wait_forever() -> None:
    try:
        offmain.progress(0)
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        record_event("cleaned up")


def ignore_cancellation() -> None:
    while True:
        try:  # noqa: SIM105
            loop_forever()
        except BaseException:
            pass


def work_until_cancel_requested() -> None:
    """Busy-wait until cancellation is requested, and for 0.1 s more, without a checkpoint."""
    from time import monotonic

    from offmain._worker.task_context import get_active_task

    call = get_active_task()
    offmain.progress(0)
    while call.cancel_reason is None:
        call.services.interrupter.poll(call)
        sum(range(100_000))
    end = monotonic() + 0.1
    while monotonic() < end:
        pass


def is_baseline_current() -> bool:
    from offmain._worker.task_context import get_active_task

    return not get_active_task().services.interrupter.mutation_detector.has_changed()


async def wait_for_baseline(pool: offmain.Pool) -> None:
    """Wait until the worker's baseline includes what earlier tasks changed."""

    async def check_baseline() -> bool:
        return await pool.run(is_baseline_current)

    await wait_until(check_baseline)


async def wait_until_started[F: offmain.Future](future: F) -> F:
    """Wait for the first progress report, by which a task signals that it is ready to be cancelled."""
    await wait_until(lambda: future.progress is not None or future.done())
    assert not future.done(), future.result()
    return future


async def cancel_and_wait(future: offmain.Future) -> str:
    await wait_until_started(future)
    future.cancel()
    return await future.stopped()


def broadcast_run(key: object) -> None:
    """Report `key` to `count_runs` through a BroadcastChannel, which survives a worker crash."""
    state = get_worker_state()
    if "channel" not in state:
        state["channel"] = js.BroadcastChannel.new(CHANNEL)
    state["channel"].postMessage(key)


@asynccontextmanager
async def count_runs() -> AsyncIterator[Counter[object]]:
    runs, listening = Counter[object](), asyncio.Event()
    channel, handshake_sender = js.BroadcastChannel.new(CHANNEL), js.BroadcastChannel.new(CHANNEL)
    listener = create_proxy(
        lambda event: runs.update([event.data]) if event.data != HANDSHAKE else listening.set()
    )
    channel.onmessage = listener
    try:
        # In Chromium a new channel misses what a worker sends before the browser has registered it.
        handshake_sender.postMessage(HANDSHAKE)
        await listening.wait()
        yield runs
    finally:
        handshake_sender.close()
        channel.close()
        listener.destroy()


def create_pool_getter(**settings: Any) -> Callable[[], offmain.Pool]:
    """Return a function that creates a single-worker pool on its first call, and always returns it."""
    pools: list[offmain.Pool] = []

    def get_pool() -> offmain.Pool:
        pools[:] = pools or [offmain.Pool(**{"workers": 1, "reserved": 0, "kill_after": 20} | settings)]
        return pools[0]

    return get_pool


def get_only_connection(pool: offmain.Pool) -> Any:
    [connection] = pool._engine.connections.values()
    return connection
