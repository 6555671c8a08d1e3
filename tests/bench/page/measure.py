"""Times competing rows in the page.

A group is a file in groups/ with an `async def main()` that sets up and calls `compare_rows`.
"""

import asyncio
import gc
import io
import json
import linecache
import reprlib
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

import js
from pyodide.ffi import create_proxy

PLAN = json.loads(Path("plan.json").read_text())
RUN_TIMEOUT = 60


@dataclass
class Row:
    """`run` is timed; `before` and `after` are not. `target` is the minimum speed-up over the baseline."""

    name: str
    run: Callable[[], Awaitable[object]]
    target: float | None = None
    after: Callable[[], Awaitable[object]] | None = None
    before: Callable[[], Awaitable[object]] | None = None
    is_peer: bool = False
    samples: list[float] = field(default_factory=list, init=False)
    error: str | None = field(default=None, init=False)


async def post_report(**message: object) -> None:
    await js.report(json.dumps(message))


async def time_once(row: Row, expected: object) -> float:
    # One row's garbage must not be collected in the next row's time.
    gc.collect()
    await asyncio.sleep(0.05)
    if row.before:
        await row.before()
    try:
        async with asyncio.timeout(RUN_TIMEOUT):
            started = time.perf_counter()
            result = await row.run()
            elapsed = time.perf_counter() - started
    finally:
        if row.after:
            await row.after()
    if result != expected:
        raise AssertionError(f"expected {reprlib.repr(expected)}, got {reprlib.repr(result)}")
    return elapsed


async def compare_rows(
    title: str,
    *rows: Row,
    expected: object,
    operation_count: int = 1,
    max_rounds: int = 1000,
    repeats: int = 1,
) -> None:
    """Time `rows` in interleaved rounds, so that background load affects them equally.

    The baseline is the fastest peer, or else the first row. Each run must return `expected`, and its time
    is divided by `operation_count`. A sample is the mean of `repeats` separate runs, for work that is
    close to the resolution of the clock.
    """
    # Round 0 warms up. Each round starts with a different row.
    for round_index in range(min(max_rounds, PLAN["rounds"]) + 1):
        first_index = round_index % len(rows)
        for row in [row for row in rows[first_index:] + rows[:first_index] if not row.error]:
            try:
                row.samples.append(
                    fmean([await time_once(row, expected) for _ in range(repeats)]) / operation_count
                )
            except Exception:
                row.error = traceback.format_exc()
    results = [
        {
            "name": row.name,
            "target": row.target,
            "samples": row.samples[1:],
            "error": row.error,
            "is_peer": row.is_peer,
        }
        for row in rows
    ]
    await post_report(title=title, rows=results)


@dataclass
class Figure:
    """A single measurement, with optional bounds."""

    name: str
    value: float
    unit: str
    minimum: float | None = None
    maximum: float | None = None
    error: None = None


async def report_figures(title: str, *figures: Figure) -> None:
    await post_report(title=title, rows=[asdict(figure) for figure in figures])


async def measure_longest_gap(done):
    """Return the longest gap between message or timer events, which bounds the longest page task.

    Timers are needed for WebKit, where a worker's messages take precedence over the channel's.
    """
    channel, gaps, last = js.MessageChannel.new(), [0.0], time.perf_counter()

    def record_gap(event=None):
        nonlocal last
        gaps.append(-last + (last := time.perf_counter()))
        if event is not None:
            channel.port2.postMessage(0)

    channel.port1.onmessage = listener = create_proxy(record_gap)
    channel.port2.postMessage(0)
    timer = js.setInterval(listener, 1)
    while not done():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    js.clearInterval(timer)
    channel.port1.close()
    channel.port1.onmessage = None
    listener.destroy()
    return max(gaps)


async def run_group() -> None:
    """Run the group as `__main__`, so that its functions are pickled by value, as an app's are."""
    namespace, file_name, source = vars(sys.modules["__main__"]), f"groups/{PLAN['group']}.py", PLAN["source"]
    linecache.cache[file_name] = (len(source), None, io.StringIO(source).readlines(), file_name)
    try:
        exec(compile(source, file_name, "exec"), namespace)
        await namespace.pop("main")()
    except Exception:
        await post_report(error=f"{file_name}: FAILED\n{traceback.format_exc()}")
    await post_report(done=True)
