"""Occupying workers for the duration of a block."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import offmain
from support import wait_until


def _sleep_until_cancelled() -> None:
    offmain.progress(0)
    time.sleep(600)


@asynccontextmanager
async def occupy_workers(view: offmain.View, workers: int = 1) -> AsyncIterator[None]:
    futures = [view.submit(_sleep_until_cancelled) for _ in range(workers)]
    try:
        await wait_until(lambda: all(future.progress for future in futures))
        yield
    finally:
        for future in futures:
            future.cancel()
