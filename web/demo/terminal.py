"""The output and the input line of "Run your own Python". Both are only ever set as text."""

import asyncio

import js
from pyodide.ffi import create_once_callable
from pyodide.ffi.wrappers import add_event_listener

MAX_LENGTH = 10_000
"""The number of characters that stay visible."""

element = js.document.getElementById
text = ""
is_truncated = is_render_requested = False
answer: asyncio.Future[str | None] | None = None


def clear() -> None:
    global text, is_truncated
    text, is_truncated = "", False
    render()


def write(_stream: str, new_text: str) -> None:
    """Rendering waits for the next frame, so a program that floods the output costs one layout per frame."""
    global text, is_truncated, is_render_requested  # noqa: PLW0603
    text += new_text
    if len(text) > MAX_LENGTH:
        text, is_truncated = text[-MAX_LENGTH:], True
        text = text[text.find("\n", 0, -1) + 1 :]  # Start with a whole line.
    if not is_render_requested:
        is_render_requested = True
        js.requestAnimationFrame(create_once_callable(render))


def render(_time: float = 0) -> None:
    global is_render_requested  # noqa: PLW0603
    is_render_requested = False
    element("truncated").hidden = not is_truncated
    element("output").textContent = text
    element("output").scrollTop = element("output").scrollHeight


async def read_line(prompt: str) -> str | None:
    """offmain cancels this coroutine if the program stops while it waits."""
    global answer  # noqa: PLW0603
    answer = own_answer = asyncio.Future()
    write("stdout", prompt)
    element("answer").value = ""
    element("answer").hidden = False
    element("answer").focus()
    try:
        line = await own_answer
    finally:
        element("answer").hidden = answer is own_answer
    write("stdout", f"{line or ''}\n")
    return line


def on_key(event: js.KeyboardEvent) -> None:
    is_end_of_file = event.ctrlKey and event.key == "d"
    if answer is not None and not answer.done() and (is_end_of_file or event.key == "Enter"):
        event.preventDefault()
        answer.set_result(None if is_end_of_file else event.target.value)


add_event_listener(element("answer"), "keydown", on_key)
