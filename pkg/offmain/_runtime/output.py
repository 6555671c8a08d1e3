"""Delivers a task's printed text to its `on_output` callbacks, or to the page's own streams."""

import sys
from collections.abc import Iterable

from offmain._scheduler import Task

from .callback_queue import report_error
from .listener import TaskListener
from .payload import Payload

MAX_LATE_OUTPUT_SIZE = 16 * 1024
"""Characters that a cancelled task may still print to the page's streams. Its backlog can be millions."""
_TRUNCATION_MARKER = "\n[offmain dropped the remaining output of a cancelled task]\n"


def deliver_output(
    task: Task | None, listeners: Iterable[TaskListener], stream: str, text: str, *, is_cleanup: bool
) -> None:
    """Pass `text` to `listeners`, the callers that still wait for `task`. Print it if none has a callback.

    After a task has ended, a listener discards what was in flight. What the task prints during
    its cleanup goes to the page's streams, unless `_accepts_cleanup_output` is set.
    """
    late_payload: Payload | None = None
    if task is not None and task.outcome is not None:
        late_payload = task.payload
        listeners = task.payload.output_listeners
        if is_cleanup:
            listeners = [listener for listener in listeners if listener._accepts_cleanup_output]
    if [listener for listener in listeners if listener._on_output(stream, text)]:
        return
    if late_payload is not None:
        text = _truncate_late_output(late_payload, text)
    try:
        print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)
    except Exception as error:
        report_error(f"offmain could not write a task's output to sys.{stream}", error)


def _truncate_late_output(payload: Payload, text: str) -> str:
    remaining_size = MAX_LATE_OUTPUT_SIZE - payload.late_output_size
    payload.late_output_size += len(text)
    if remaining_size < 0:
        return ""
    return text if len(text) <= remaining_size else text[:remaining_size] + _TRUNCATION_MARKER
