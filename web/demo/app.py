"""Three jobs that would freeze a page, run in workers. `blocking.py` does the same without offmain."""

import asyncio

import blocking
import terminal
import ui
from ui import element

import offmain
import tasks

pool = offmain.Pool(workers=4)
element("panel").append(offmain.debug.panel(pool))
names = await pool.share_result(tasks.all_names)  # Sent to each worker once; the page never decodes it.

searches = pool.options(priority="user-blocking", supersedes="search")
# Background work pauses while the tab is hidden.
pictures = pool.options(priority="background", supersedes="picture", on_progress=ui.show_progress)
console = await pool.console(kill_after=1, on_output=terminal.write, on_input=terminal.read_line)


@ui.job("search", instead=blocking.search)
async def search(query: str) -> None:
    count, hits = await searches.run(tasks.search, names, query)  # A newer keystroke stops this one.
    ui.clear_rows(count, len(hits))
    async for part in offmain.sliced(hits, supersedes="rows"):
        ui.add_rows(part)


@ui.job("picture", instead=blocking.draw)
async def draw(centre: complex, width: float) -> None:
    async for corner, pixels in pictures.map(
        lambda corner: tasks.mandelbrot(centre, width, corner), tasks.TILES, ordered=False
    ):
        ui.paint(corner, pixels)


@ui.job("program", instead=blocking.run)
async def run(source: str) -> None:
    await console.reset()  # Ends the previous program, and undoes what it changed.
    terminal.clear()
    program = console.run(source, "<your code>")
    try:
        await program  # Cancelling this coroutine ends even `while True: pass`.
    except asyncio.CancelledError:
        await program.stopped()
        raise
    except Exception as error:
        if not hasattr(error, "formatted_traceback"):
            raise
        ui.show_failure(error.formatted_traceback)


ui.start(search, draw, run)
