"""Time from navigation with an empty cache to a worker's first result, with network and CPU throttling."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from harness.plain_browser import open_without_driver
from harness.server import Server
from throttled_server import ThrottledServer

BENCH_DIRECTORY = Path(__file__).parent
PAGES = {"Comlink on stock Pyodide": "stock.html", "offmain": "offmain.html"}
MAX_ROUNDS = 3
TIME_SLICE = 0.002
# The browser finishes its own start-up before the visit begins.
LANDING = '<script>setTimeout(async () => { await fetch("/report", { method: "POST", body: "0" }); \
location = location.search.slice(1); }, 2000)</script>'


class Conditions(NamedTuple):
    name: str
    bits_per_second: float
    round_trip: float
    slowdown: int


CONDITIONS = [
    Conditions("loopback", inf, 0, 1),
    Conditions("10 Mbit/s", 10e6, 0.04, 1),
    Conditions("10 Mbit/s, 4x slower CPU", 10e6, 0.04, 4),
    Conditions("1.6 Mbit/s, 4x slower CPU", 1.6e6, 0.15, 4),
]


@contextmanager
def throttle_cpu(process_group: int, factor: int) -> Iterator[None]:
    """Run a process group for 1/`factor` of the time. DevTools throttling would not affect workers."""
    finished = threading.Event()

    def throttle() -> None:
        while factor > 1 and not finished.wait(TIME_SLICE):
            os.killpg(process_group, signal.SIGSTOP)
            time.sleep(TIME_SLICE * (factor - 1))
            os.killpg(process_group, signal.SIGCONT)

    (thread := threading.Thread(target=throttle)).start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def measure_visit(
    engine: str, server: Server, site: str, page: str, conditions: Conditions
) -> tuple[float, int]:
    """Return the seconds until the result, and the bytes downloaded."""
    with (
        ThrottledServer(server, conditions.bits_per_second, conditions.round_trip) as host,
        open_without_driver(engine, f"{host.origin}{site}landing.html?{page}") as browser,
    ):
        server.posts.get(timeout=60)
        with throttle_cpu(browser.pid, conditions.slowdown):
            result, milliseconds = json.loads(server.posts.get(timeout=300))
    if result != 2:
        raise AssertionError(f"{page} gave {result!r}")
    return milliseconds / 1000, host.sent_bytes


def generate_reports(engine: str, server: Server, rounds: int) -> Iterator[dict[str, Any]]:
    paths = [
        *BENCH_DIRECTORY.glob("visit/*.*"),
        BENCH_DIRECTORY / "page/comlink-worker.js",
        BENCH_DIRECTORY / "page/stock-increment.js",
    ]
    site = server.publish({path.name: path.read_bytes() for path in paths} | {"landing.html": LANDING})
    downloaded_bytes = {
        name: measure_visit(engine, server, site, page, CONDITIONS[0])[1] for name, page in PAGES.items()
    }
    sizes = [
        {"name": name, "value": size / 1e6, "unit": "MB", "minimum": None, "maximum": None, "error": None}
        for name, size in downloaded_bytes.items()
    ]
    yield {"title": "A first visit's download, gzipped", "rows": sizes}
    for conditions in CONDITIONS:
        rows = [
            {"name": name, "samples": [], "error": None, "target": 1 if name == "offmain" else None}
            for name in PAGES
        ]
        for row in rows * min(rounds, MAX_ROUNDS):
            row["samples"].append(measure_visit(engine, server, site, PAGES[row["name"]], conditions)[0])
        yield {"title": f"A first visit, {conditions.name}", "rows": rows}
