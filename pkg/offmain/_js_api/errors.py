"""Converts exceptions to the fields of JavaScript errors, which `web/api/errors.js` creates."""

import json
from collections.abc import Callable, Iterable
from functools import wraps
from traceback import StackSummary, TracebackException, format_exception_only

from offmain._error_message import ErrorMessage
from offmain._errors import Error, Stopped, TaskFailed

from .options import JS_NAMES

MAX_LISTED_KINDS = 40


class ConvertedError(TaskFailed):
    """Any exception as text, so that the page need not import its class."""

    traceback = ""


def convert_exception(error: BaseException) -> ConvertedError:
    if isinstance(error, Error):
        converted = ConvertedError(str(error), code=str(error.code), retryable=bool(error.retryable))
    else:
        converted = ConvertedError("".join(format_exception_only(error)).strip())
    report = TracebackException.from_exception(error)
    report.stack = StackSummary.from_list(
        [frame for frame in report.stack if "offmain/_" not in frame.filename]
    )
    converted.type_name = getattr(error, "type_name", None) or type(error).__qualname__
    converted.traceback = getattr(error, "formatted_traceback", None) or "".join(report.format())
    return converted


def create_unknown_kind_error(kind: str, known_kinds: Iterable[str]) -> TaskFailed:
    from difflib import SequenceMatcher  # It is slow to import, and rarely needed.

    closest = sorted(known_kinds, key=lambda known: -SequenceMatcher(None, kind, known).ratio())
    listing = ", ".join(closest[:MAX_LISTED_KINDS]) or "none"
    message = (
        f"{kind!r} is not a public function or class of a listed module. The closest kinds are: {listing}."
    )
    return TaskFailed(message, code="UNKNOWN_TASK_KIND")


def describe_error(error: BaseException) -> dict[str, object]:
    """A `TypeError` or `ValueError` must be the page's, about an option. A task's are already converted."""
    text = error.args[0] if error.args else None
    message = text.render(JS_NAMES) if isinstance(text, ErrorMessage) else str(error)
    if isinstance(error, TypeError | ValueError):
        return {"name": "TypeError" if isinstance(error, TypeError) else "RangeError", "message": message}
    fields: dict[str, object] = {"name": "AbortError" if isinstance(error, Stopped) else "OffmainError"}
    if not isinstance(error, Error) or (isinstance(error, TaskFailed) and error.type_name is not None):
        error = error if isinstance(error, ConvertedError) else convert_exception(error)
        message = str(error)
        fields |= {"pythonType": error.type_name, "traceback": error.traceback}
    return fields | {"message": message, "code": error.code, "retryable": error.retryable}


def return_errors[**P, T](method: Callable[P, T]) -> Callable[P, T | str]:
    """Make `method` return its exception as JSON, for `unwrapResult` of `web/api/channel.js`."""

    @wraps(method)
    def call_method(*args: P.args, **kwargs: P.kwargs) -> T | str:
        try:
            return method(*args, **kwargs)
        except Exception as error:
            return json.dumps(describe_error(error))

    return call_method
