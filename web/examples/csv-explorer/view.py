"""Updates the DOM. Text from the file is only ever set as text."""

from typing import Any

import js
from layout import DELIMITER_NAMES, NO_HEADER, Layout
from queries import Matches
from records import NO_DELIMITER

import offmain

MAX_OPTION_LENGTH = 40
find_element = js.document.querySelector


def show_status(text: str, state: str) -> None:
    find_element("#status").textContent = text
    find_element("main").dataset.state = state


def show_progress(selector: str, progress: offmain.Progress) -> None:
    find_element(selector).value = progress.done / (progress.total or 1)


def show_layout(layout: Layout) -> None:
    """Set the options and the values of the delimiter and header controls."""
    delimiters = DELIMITER_NAMES | {NO_DELIMITER: "None (one column)"}
    if layout.delimiter is not None:
        delimiters.setdefault(layout.delimiter, f"“{layout.delimiter}”")  # Declared by a "sep=" line.
    set_options("#delimiter", delimiters, layout.delimiter)
    headers = {
        number: f"{number}: {', '.join(filter(None, cells))[:MAX_OPTION_LENGTH]}"
        for number, cells in layout.preview
    }
    set_options("#header", headers | {NO_HEADER: "None"}, layout.header_number)
    find_element("#header").disabled = layout.delimiter is None or not layout.preview
    find_element("#delimiter").disabled = False


def ask_for_layout(layout: Layout) -> None:
    """Show the first rows, and ask for the part of `layout` that is ambiguous."""
    if layout.delimiter is None:
        show_status("The delimiter is ambiguous. Choose the character that separates the columns.", "asking")
        find_element("#delimiter").focus()
    else:
        show_status("The header row is ambiguous. Choose the row that names the columns, or None.", "asking")
        find_element("#header").focus()
    find_element("tbody").append(*(create_row([str(number), *cells]) for number, cells in layout.preview))


def set_options[T](selector: str, labels: dict[T, str], selected_value: T | None) -> None:
    select = find_element(selector)
    select.replaceChildren()
    if selected_value is None:
        select.appendChild(js.Option.new("Choose…", "", True, True)).disabled = True
    for value, label in labels.items():
        select.append(js.Option.new(label, str(value), False, value == selected_value))


async def show_matches(matches: Matches) -> None:
    shown_count = len(matches.first_rows)
    suffix = f", the first {shown_count} shown" if matches.match_count > shown_count else ""
    show_status(f"{matches.match_count:,} of {matches.row_count:,} rows{suffix}", "ready")
    clear_table()
    find_element("caption").textContent = "\n".join(matches.titles)
    if matches.header:
        find_element("thead").append(create_row(matches.header, "th"))
    async for rows in offmain.sliced(matches.first_rows, supersedes="rows"):
        find_element("tbody").append(*map(create_row, rows))


def clear_table() -> None:
    offmain.sliced([], supersedes="rows")  # Ends a loop that is still appending rows.
    for element in js.document.querySelectorAll("caption, thead, tbody"):
        element.replaceChildren()


def create_row(cells: list[str], tag: str = "td") -> Any:
    row = js.document.createElement("tr")
    for text in cells:
        row.appendChild(js.document.createElement(tag)).textContent = text
    return row


def start_download(blob: Any, name: str, escaped_count: int) -> None:
    link = find_element("#download")
    link.href = js.URL.createObjectURL(blob)
    link.download = link.textContent = name
    link.hidden = False
    if escaped_count:
        cells = "1 cell" if escaped_count == 1 else f"{escaped_count:,} cells"
        note = f"The export puts an apostrophe before {cells} that a spreadsheet would read as a formula."
        find_element("#export-note").textContent = note
    link.click()


def clear_download() -> None:
    link = find_element("#download")
    js.URL.revokeObjectURL(link.href)
    link.hidden = True
    find_element("#export-note").textContent = ""
