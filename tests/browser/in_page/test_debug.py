"""`offmain.debug`: vitals, the panel and the trace."""

import asyncio
import time

import js
from pyodide.ffi import create_proxy, to_js

import offmain
from support import ENGINE, hide_page, raises, show_page, wait_until

pool = offmain.Pool(1, reserved=0)


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def get_metric_text(panel: object, caption: str) -> str:
    captions = panel.querySelectorAll(".offmain-caption")
    return next(element.previousSibling.textContent for element in captions if element.textContent == caption)


async def test_vitals_measure_a_blocked_page() -> None:
    with offmain.debug.vitals() as vitals:
        await asyncio.sleep(0.05)
        spin(0.2)
        assert vitals.longest_frame >= 0.19
        await wait_until(lambda: vitals.long_frames)
        if ENGINE == "chromium":
            await wait_until(lambda: (vitals.longest_script or 0) >= 0.19)
        else:
            assert vitals.longest_script is None
    assert vitals.slowest_interaction is None
    assert "slowest interaction unavailable" in repr(vitals)
    closed_at = vitals.longest_frame
    spin(closed_at + 0.05)
    assert vitals.longest_frame == closed_at


async def test_time_spent_hidden_is_not_a_frame() -> None:
    await hide_page()
    try:
        vitals = offmain.debug.vitals()
        await asyncio.sleep(1)
        assert (vitals.longest_frame, vitals.long_frames) == (None, None)
        shown = time.monotonic()
    finally:
        await show_page()
    with vitals:
        assert await wait_until(lambda: vitals.longest_frame) <= time.monotonic() - shown + 0.01


async def test_a_worker_has_no_vitals() -> None:
    def measure() -> tuple:
        with offmain.debug.vitals() as vitals:
            return vitals.longest_frame, vitals.long_frames, vitals.longest_script, vitals.slowest_interaction

    assert await pool.run(measure) == (None,) * 4


async def test_the_panel_shows_the_queue_and_the_workers() -> None:
    js.document.body.append(panel := offmain.debug.panel(pool))
    futures = [pool.submit(spin, 60) for _ in range(3)]
    await wait_until(
        lambda: (get_metric_text(panel, "queued"), get_metric_text(panel, "running")) == ("2", "1")
    )
    worker = panel.querySelector(".offmain-track:last-child")
    assert worker.textContent == "worker 1spin"
    assert "rgb(124, 108, 246)" in js.getComputedStyle(worker.children[1]).backgroundImage
    for future in futures[::-1]:
        future.cancel()
    await wait_until(lambda: worker.textContent == "worker 1idle" and get_metric_text(panel, "queued") == "0")
    panel.remove()


async def test_panel_history_shows_a_pause() -> None:
    js.document.body.append(panel := offmain.debug.panel(pool))
    await hide_page()
    try:
        future = pool.options(priority="background").submit(abs, -1)
        await asyncio.sleep(1.5)
    finally:
        await show_page()
    assert await future == 1
    await wait_until(lambda: "--offmain-paused" in panel.querySelector(".offmain-bar").style.backgroundImage)
    panel.remove()


async def test_the_panel_outlives_its_pool() -> None:
    async with offmain.Pool(1) as closed_pool:
        js.document.body.append(panel := offmain.debug.panel(closed_pool))
        await closed_pool.run(abs, -1)
    await wait_until(lambda: "ended" in panel.textContent)
    assert get_metric_text(panel, "completed") == "1"
    panel.remove()


async def test_trace_writes_each_task_until_it_is_closed() -> None:
    entries = []
    collect = create_proxy(lambda entry_list, *_: entries.extend(entry_list.getEntries()))
    observer = js.PerformanceObserver.new(collect)
    observer.observe(to_js({"type": "measure"}))
    with offmain.debug.trace(pool):
        await pool.run(spin, 0.05)
    [entry] = await wait_until(lambda: entries)
    await pool.run(spin, 0)
    await asyncio.sleep(0.1)
    assert len(entries) + len(observer.takeRecords()) == 1
    observer.disconnect()
    assert entry.name.endswith("spin")
    assert entry.duration >= 49
    assert entry.detail.devtools.track == "normal"
    assert ["status", "completed"] in entry.detail.devtools.properties.to_py()
    assert len(js.performance.getEntriesByType("measure")) == 0


async def test_panel_and_trace_reject_a_non_pool() -> None:
    for function in (offmain.debug.panel, offmain.debug.trace):
        with raises(TypeError, match="must be an offmain.Pool"):
            function("pool")
