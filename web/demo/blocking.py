"""The "on the main thread" side of each switch: the same tasks, called directly."""

import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import terminal
import ui

import offmain
import tasks

LIMIT = 3


async def search(query: str) -> None:
    count, hits = tasks.search(tasks.all_names(), query)
    ui.clear_rows(count, len(hits))
    ui.add_rows(hits)


async def draw(centre: complex, width: float) -> None:
    deadline = time.monotonic() + LIMIT
    for corner in tasks.TILES:
        if time.monotonic() > deadline:
            ui.show_status("picture", f"Gave up after freezing the page for {LIMIT} s")
            return
        ui.paint(*tasks.mandelbrot(centre, width, corner))


async def run(source: str) -> None:
    """No button can stop the main thread, so the code must first prove in a worker that it ends."""
    ui.show_status("program", "Checking that it ends…")
    async with offmain.Pool(1, run_timeout=LIMIT, kill_after=0, on_output=lambda *_: None) as trial:
        try:
            await trial.run(tasks.run_code, source)
        except TimeoutError:
            terminal.write("stderr", f"It would freeze this tab for over {LIMIT} s. Try it with offmain.")
            ui.show_status("program", "Not run")
            return

    def watchdog(*_: object) -> Any:  # For code that behaves differently the second time.
        if time.monotonic() > deadline:
            raise TimeoutError(f"stopped after freezing the page for {LIMIT} s")
        return watchdog

    deadline = time.monotonic() + LIMIT
    with redirect_stdout(StringIO()) as output, redirect_stderr(output):
        sys.settrace(watchdog)
        try:
            traceback_text = tasks.run_code(source)
        finally:
            sys.settrace(None)
    terminal.write("stdout", output.getvalue())
    if traceback_text is not None:
        ui.show_failure(traceback_text)
