"""The page's controls. Whatever a visitor types or prints is only ever set as text."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from math import log10
from typing import Any

import js
import terminal
from pyodide.ffi import create_once_callable
from pyodide.ffi.wrappers import add_event_listener

import offmain
from tasks import HEIGHT, TILE, WIDTH

type Handler = Callable[..., None]
type Work = Callable[..., Awaitable[None]]

HOME = (-0.7453 - 0.1127j, 0.0065)
PANS = {"ArrowLeft": -1, "ArrowRight": 1, "ArrowUp": -1j, "ArrowDown": 1j}

element = js.document.getElementById
canvas = element("canvas").getContext("2d")
running: dict[str, asyncio.Task[None]] = {}


def on(name: str, event: str, handler: Callable[[Any], None]) -> None:
    add_event_listener(element(name), event, handler)


def job(card: str, instead: Work) -> Callable[[Work], Handler]:
    """Makes a coroutine function into a handler that obeys the card's switch."""

    def start(with_offmain: Work, *args: object) -> None:
        mode = element(card).querySelector(":checked").value
        if card in running and "main" in (mode, running[card].get_name()):
            stop(card)  # Only a run with offmain ends the previous run with offmain by itself.
        element(card).ariaBusy = "true"
        work = partial(with_offmain if mode == "offmain" else instead, *args)
        running[card] = asyncio.create_task(measure(card, mode, work), name=mode)

    return lambda with_offmain: partial(start, with_offmain)


def stop(card: str) -> None:
    if card in running:
        running[card].cancel()


async def measure(card: str, mode: str, work: Work) -> None:
    with offmain.debug.vitals() as vitals:
        try:
            await work()
            await next_frame()  # Laying out the result counts too.
            await next_frame()
        except offmain.Stopped:
            pass  # A newer run took over.
        except offmain.Error as error:
            show_status(card, str(error))
        finally:
            if running[card] is asyncio.current_task():
                element(card).ariaBusy = "false"
                milliseconds = max(1, (vitals.longest_frame or 0) * 1000)
                meter = element(f"{card}-{mode}")
                meter.textContent = f"{milliseconds:,.0f} ms"
                meter.parentElement.style.setProperty("--length", min(1, log10(1 + milliseconds / 20) / 2))


def next_frame() -> asyncio.Future[None]:
    frame = asyncio.Future[None]()
    js.requestAnimationFrame(create_once_callable(lambda _: None if frame.done() else frame.set_result(None)))
    return frame


def show_status(card: str, text: str) -> None:
    element(f"{card}-status").textContent = text


def clear_rows(count: int, shown: int) -> None:
    element("rows").replaceChildren()
    show_status("search", f"{count:,} found" + (f", closest {shown:,} shown" if shown < count else ""))


def add_rows(hits: list[tuple[str, str]]) -> None:
    group = js.document.createElement("div")
    for char, name in hits:
        row = js.document.createElement("p")
        row.textContent = name.lower()
        row.setAttribute("data-char", char)
        row.setAttribute("data-code", f"U+{ord(char):04X}")
        group.append(row)
    group.style.setProperty("--rows", len(hits))
    element("rows").append(group)


def paint(corner: tuple[int, int], pixels: bytes) -> None:
    image = canvas.createImageData(TILE, TILE)
    image.data.assign(pixels)
    canvas.putImageData(image, *corner)


def show_progress(progress: offmain.Progress) -> None:
    if progress.total:
        element("progress").value = progress.done / progress.total


def show_failure(traceback_text: str) -> None:
    terminal.write("stderr", traceback_text)
    show_status("program", "Failed")


def start(search: Handler, draw: Handler, run: Handler) -> None:
    centre, width = HOME

    def look(new_centre: complex, new_width: float) -> None:
        nonlocal centre, width
        new_width = min(max(new_width, 1e-12), 4)
        # The old picture, stretched, stands in until the tiles arrive.
        scale, shift = width / new_width, (centre - new_centre) * WIDTH / new_width
        corner = shift + complex(WIDTH, HEIGHT) * (1 - scale) / 2
        canvas.drawImage(canvas.canvas, corner.real, corner.imag, WIDTH * scale, HEIGHT * scale)
        centre, width = new_centre, new_width
        element("progress").value = 0
        show_status("picture", f"Magnified {4 / width:,.0f} times")
        draw(centre, width)

    def on_click(event: js.MouseEvent) -> None:
        box = event.target
        offset = complex(event.offsetX - box.clientWidth / 2, event.offsetY - box.clientHeight / 2)
        look(centre + offset * width / box.clientWidth, width / 3)

    def on_key(event: js.KeyboardEvent) -> None:
        if event.key in PANS or event.key == "Enter":
            event.preventDefault()
            look(centre + PANS.get(event.key, 0) * width / 5, width if event.key in PANS else width / 3)

    def on_run(_: js.Event) -> None:
        terminal.clear()
        show_status("program", "Running…")
        run(element("source").value)
        running["program"].add_done_callback(on_end)

    def on_end(task: asyncio.Task[None]) -> None:
        if task is running["program"] and element("program-status").textContent.endswith("…"):
            show_status("program", "Stopped" if task.cancelled() else "Finished")

    def on_example(event: js.Event) -> None:
        element("source").value = event.target.value

    on("search", "input", lambda _: search(element("query").value))
    on("picture", "change", lambda _: look(centre, width))
    on("canvas", "click", on_click)
    on("canvas", "keydown", on_key)
    on("zoom-in", "click", lambda _: look(centre, width / 3))
    on("zoom-out", "click", lambda _: look(centre, width * 3))
    on("reset", "click", lambda _: look(*HOME))
    on("run", "click", on_run)
    on("stop", "click", lambda _: stop("program"))
    on("endless", "click", on_example)
    on("game", "click", on_example)
    element("cards").inert = False
    element("loading").hidden = True
    search(element("query").value)
    look(*HOME)
