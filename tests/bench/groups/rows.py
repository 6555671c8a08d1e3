"""Rendering 8,000 rows in one task, and with `sliced`."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import js
from pyodide.ffi import create_once_callable, create_proxy

import offmain
from measure import PLAN, Figure, Row, compare_rows, report_figures

FRAME_TIMEOUT = 30
ROWS = [(number, f"Row {number}", f"{number * 0.37:.2f}") for number in range(8000)]


def build_row(cells: tuple[object, ...]) -> js.Element:
    row = js.document.createElement("div")
    for value in cells:
        cell = js.document.createElement("span")
        cell.textContent = value
        row.append(cell)
    return row


async def wait_for_paint() -> None:
    for _ in range(2):
        frame = asyncio.Future()
        js.requestAnimationFrame(create_once_callable(frame.set_result))
        async with asyncio.timeout(FRAME_TIMEOUT):  # A hidden page gets no frames.
            await frame


async def render_unsliced(body: js.Element) -> None:
    body.append(*map(build_row, ROWS))


async def render_sliced(body: js.Element) -> None:
    async for part in offmain.sliced(ROWS):
        body.append(*map(build_row, part))


async def measure_longest_task(body: js.Element) -> float:
    """Return the longest time spent in consecutive slices with no message event between them."""
    channel, durations = js.MessageChannel.new(), []
    channel.port1.onmessage = on_message = create_proxy(lambda _: durations.append(0.0))
    durations.append(0.0)
    async for part in offmain.sliced(ROWS):
        if not durations[-1]:
            channel.port2.postMessage(0)
        started = time.perf_counter()
        body.append(*map(build_row, part))
        durations[-1] += time.perf_counter() - started + 1e-9
    channel.port1.close()
    on_message.destroy()
    return max(durations)


async def main() -> None:
    js.document.body.append(body := js.document.createElement("div"))

    async def clear() -> None:
        body.replaceChildren()
        await wait_for_paint()

    def create_row(
        name: str, render: Callable[[js.Element], Awaitable[None]], target: float | None = None
    ) -> Row:
        async def run() -> int:
            await render(body)
            await wait_for_paint()
            return body.childElementCount

        return Row(name, run, target, after=clear)

    await compare_rows(
        "Render 8,000 rows, until painted",
        create_row("in one task", render_unsliced),
        create_row("offmain.sliced", render_sliced, 1 / 1.25),
        expected=len(ROWS),
    )
    samples = []
    for _ in range(PLAN["rounds"]):
        samples.append(await measure_longest_task(body))
        await clear()
    worst = Figure("offmain.sliced, worst round", max(samples) * 1000, "ms", maximum=50)
    await report_figures("Longest task of script while rendering them", worst)
    body.remove()
