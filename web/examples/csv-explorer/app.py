"""Handles the page's events. Workers read, filter and export the table, so the page never decodes it."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import js
import view
from layout import Layout, detect_layout
from pyodide.ffi import to_js
from pyodide.ffi.wrappers import add_event_listener
from queries import export_table, search_table
from reader import Table, read_table
from records import UnreadableFile
from view import find_element, show_progress, show_status

import offmain

MAX_SHOWN_ROWS = 200

pool = offmain.Pool()
reading = pool.options(supersedes="read", on_progress=partial(show_progress, "#progress"))
filtering = reading.options(supersedes="filter", priority="user-blocking")
# At normal priority, an export continues in a hidden tab. "background" would pause it.
exporting = pool.options(supersedes="export", on_progress=partial(show_progress, "#export-progress"))


@dataclass
class State:
    file: Any = None
    table: offmain.Shared[Table] | None = None  # Dropping the handle frees the workers' copies.


state = State()
running_tasks: set[asyncio.Task[None]] = set()


def call_with_file[T](function: Callable[..., T], file: Any, encoding: str, *args: object) -> T:
    with offmain.open(file, encoding=encoding, newline="") as text:
        return function(text, *args)


def open_files(files: Any) -> None:
    # Pyodide treats an empty `File` as false, so the test is on the list.
    if files.length == 0:
        return
    state.file = files.item(0)
    find_element("#name").textContent = state.file.name
    find_element("#picker").value = ""  # So that choosing the same file again fires "change".
    find_element("#encoding").selectedIndex = 0
    start_task(read_file())


async def read_file(delimiter: str | None = None, header_number: int | None = None) -> None:
    """Read the current file, detecting whichever of `delimiter` and `header_number` is None."""
    if state.file is None:
        return
    file, encoding, state.table = state.file, find_element("#encoding").value, None
    pool.supersede("filter")
    pool.supersede("export")
    find_element("#export").disabled = find_element("#export-progress").hidden = True
    find_element("#progress").value = 0
    view.clear_table()
    view.clear_download()
    if header_number is None:
        view.show_layout(Layout(delimiter, None, []))  # The previous choices do not apply if detection fails.
    show_status("Reading…", "reading")
    try:
        layout = await reading.run(call_with_file, detect_layout, file, encoding, delimiter, header_number)
        view.show_layout(layout)
        if layout.header_number is None:
            view.ask_for_layout(layout)
            return
        state.table = await reading.share_result(
            call_with_file, read_table, file, encoding, layout.delimiter, layout.header_number
        )
    except offmain.Superseded:
        return  # The user chose another file or layout.
    except (UnreadableFile, offmain.Error, MemoryError, OSError) as error:
        show_status(str(error) or "The file is too large.", "failed")
        return
    find_element("#export").disabled = False
    await update_matches()


async def update_matches() -> None:
    if state.table is None:
        return
    view.clear_download()
    show_status("Filtering…", "filtering")
    try:
        query = find_element("#query").value
        await view.show_matches(await filtering.run(search_table, state.table, query, MAX_SHOWN_ROWS))
    except offmain.Superseded:
        pass  # The query or the table has changed.
    except offmain.Error as error:
        show_status(str(error), "failed")


async def export_matches() -> None:
    if state.table is None:
        return
    name = f"{PurePath(state.file.name).stem}-filtered.csv"
    view.clear_download()
    find_element("#export-progress").value = 0
    find_element("#export-progress").hidden = False
    chunks, escaped_count = [], 0
    try:
        async for chunk, count in exporting.stream(export_table, state.table, find_element("#query").value):
            chunks.append(to_js(chunk))
            escaped_count += count
    except offmain.Superseded:
        return  # A newer export has started, or the table has changed.
    except offmain.Error as error:
        show_status(str(error), "failed")
    else:
        view.start_download(js.Blob.new(to_js(chunks), type="text/csv"), name, escaped_count)
    find_element("#export-progress").hidden = True


def start_task(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine`, and keep a reference to its task: asyncio holds only a weak one."""
    task = asyncio.create_task(coroutine)
    running_tasks.add(task)
    task.add_done_callback(running_tasks.discard)


def handle_drop(event: Any) -> None:
    event.preventDefault()
    open_files(event.dataTransfer.files)


def handle_header_change(event: Any) -> None:
    start_task(read_file(find_element("#delimiter").value, int(event.target.value)))


add_event_listener(js.document, "dragover", lambda event: event.preventDefault())
add_event_listener(js.document, "drop", handle_drop)
add_event_listener(find_element("#picker"), "change", lambda event: open_files(event.target.files))
add_event_listener(find_element("#encoding"), "change", lambda _: start_task(read_file()))
add_event_listener(
    find_element("#delimiter"), "change", lambda event: start_task(read_file(event.target.value))
)
add_event_listener(find_element("#header"), "change", handle_header_change)
add_event_listener(find_element("#query"), "input", lambda _: start_task(update_matches()))
add_event_listener(find_element("#export"), "click", lambda _: start_task(export_matches()))
find_element("#controls").disabled = False
show_status("The file stays on your computer.", "empty")
