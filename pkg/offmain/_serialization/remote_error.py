"""Serializes a task's exception, with a `TaskFailed` fallback for one that the page cannot rebuild."""

from collections.abc import Iterator
from traceback import format_exception_only
from typing import Any, NamedTuple

from offmain._errors import TaskFailed

from .packet import Packet
from .pickler import Pickler, pack_value
from .reducers.tracebacks import Frame, extract_frames, rebuild_traceback


class ErrorSummary(NamedTuple):
    """The class-independent fields of an exception. It is sent as a plain tuple."""

    type_name: str
    message: str
    frames: list[Frame]
    code: str
    retryable: bool

    def create_fallback_error(self) -> TaskFailed:
        error = TaskFailed(self.message, code=self.code, retryable=self.retryable)
        error.type_name = self.type_name
        return error.with_traceback(rebuild_traceback(self.frames))


def create_summary(error: BaseException) -> ErrorSummary:
    code, retryable = (
        (error.code, error.retryable) if isinstance(error, TaskFailed) else (TaskFailed.code, False)
    )
    message = "".join(format_exception_only(error)).strip()
    return ErrorSummary(type(error).__qualname__, message, extract_frames(error), str(code), bool(retryable))


def can_be_raised_on_page(error: BaseException) -> bool:
    """Return False for exceptions that would exit the page's program or alter its control flow."""
    return isinstance(error, Exception) and not isinstance(error, StopIteration | StopAsyncIteration)


def encode_error(error: BaseException) -> Packet | None:
    """Return the pickled `error`, or None if only its summary can be sent."""
    if not can_be_raised_on_page(error):
        return None
    fallbacks: dict[int, BaseException] = {}
    if (packet := _try_pack(error, fallbacks)) is not None:
        return packet
    # Replace only the chained exceptions and group members that cannot be serialized.
    for link in reversed([*_iterate_linked_errors(error)]):
        if _try_pack(link, fallbacks) is None:
            fallbacks[id(link)] = create_summary(link).create_fallback_error()
    return _try_pack(error, fallbacks)


def decode_error(packet: Packet | None, summary: tuple[Any, ...]) -> BaseException:
    if packet is None:
        return ErrorSummary(*summary).create_fallback_error()
    try:
        error: object = packet.load()
        if not isinstance(error, Exception):
            raise TypeError(f"it unpickles as {type(error).__name__}")
    except (Exception, SystemExit) as load_error:
        error = ErrorSummary(*summary).create_fallback_error()
        error.add_note(f"The page could not deserialize this exception: {load_error!r}")
    return error


def _try_pack(error: BaseException, fallbacks: dict[int, BaseException]) -> Packet | None:
    try:
        return pack_value(Pickler(is_reply=True, substitutes=fallbacks), error)
    except Exception, SystemExit:
        return None


def _iterate_linked_errors(error: BaseException) -> Iterator[BaseException]:
    chain, seen = [error], {id(error)}
    for current in chain:
        members = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        for link in (current.__cause__, current.__context__, *members):
            if link is not None and id(link) not in seen:
                seen.add(id(link))
                chain.append(link)
                yield link
