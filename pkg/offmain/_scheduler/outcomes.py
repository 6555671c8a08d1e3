"""The outcomes of a task: its final status, and the error that its caller receives."""

from typing import Literal, NamedTuple

from offmain import _errors as errors
from offmain._error_message import ApiName, ErrorMessage

type Status = Literal[
    "completed", "failed", "cancelled", "superseded", "dropped", "rejected", "expired", "timed-out", "lost"
]
type Release = Literal["not-started", "stopped", "finished", "killed"]


class Outcome(NamedTuple):
    status: Status
    error_type: type[Exception] | None = None
    message: str = ""
    context: BaseException | None = None
    """The error's `__context__`, which tracebacks do not show."""

    def create_error(self) -> Exception:
        error = (self.error_type or errors.Error)(self.message)
        if self.context is not None:
            error.__context__, error.__suppress_context__ = self.context, True
        return error


COMPLETED = Outcome("completed")
FAILED = Outcome("failed")
"""The task raised an exception, which is in its reply."""
MAP_FAILED = Outcome("failed", errors.TaskFailed, "An item of the map failed.")
"""The reply is the exception itself."""
CANCELLED = Outcome("cancelled")
PAGE_HIDDEN = Outcome(
    "cancelled",
    errors.Aborted,
    ErrorMessage(t'The page is hidden and the task has {ApiName("when_hidden")}="cancel".'),
)
POOL_TERMINATED = Outcome("cancelled", errors.PoolClosed, "The pool closed before this task finished.")
POOL_CLOSED = Outcome(
    "cancelled", errors.PoolClosed, "The pool is closed. Create a new pool to run more tasks."
)
RESULTS_TRUNCATED = Outcome("cancelled", errors.PoolClosed, "The pool closed before all results were read.")
ACTOR_CLOSED = Outcome(
    "cancelled", errors.PoolClosed, "The actor is closed. Create a new one with pool.actor()."
)
ACTOR_KILLED = Outcome("cancelled", errors.PoolClosed, "The actor was killed before this call finished.")
CONSOLE_CLOSED = Outcome(
    "cancelled", errors.PoolClosed, "The console is closed. Create a new one with pool.console()."
)
CONSOLE_RESET = Outcome("cancelled", errors.Aborted, "The console was reset before this run finished.")


def make_cancelled(reason: object) -> Outcome:
    return CANCELLED if reason is None else Outcome("cancelled", None, str(reason))


def make_aborted(reason: object) -> Outcome:
    return Outcome("cancelled", errors.Aborted, f"The task's signal was aborted: {reason}")


def make_superseded(key: object) -> Outcome:
    return Outcome("superseded", errors.Superseded, f"A newer task superseded this one (key {key!r}).")


def make_dropped(label: str, overload: str) -> Outcome:
    message = f"The queue for {label} is full, and overload={overload!r} dropped this task."
    return Outcome("dropped", errors.Dropped, message)


def make_queue_full(label: str, option: str, limit: int) -> Outcome:
    name, waiting_calls = ApiName(option), ApiName("pool.run() or pool.map()")
    message = ErrorMessage(
        t"The queue for {label} is full ({name}={limit}). "
        t"Increase {name}, or use {waiting_calls} to wait for capacity."
    )
    return Outcome("rejected", errors.QueueFull, message)


def make_payload_too_large(size: int, limit: int) -> Outcome:
    name = ApiName("max_queued_bytes")
    message = ErrorMessage(
        t"The task's arguments take {size:,} bytes, and {name} is {limit:,}. "
        t"Increase {name}, or pass the value through pool.share()."
    )
    return Outcome("rejected", errors.PayloadTooLarge, message)


def make_timeout(option: str, seconds: float | None, *, has_started: bool) -> Outcome:
    state = "running" if has_started else "queued"
    message = ErrorMessage(t"The {ApiName(option)} of {seconds:g} s expired while the task was {state}.")
    return Outcome("timed-out" if has_started else "expired", errors.DeadlineExceeded, message)


def make_failure(error: Exception) -> Outcome:
    """Return the outcome for an error that offmain raised on the page, such as a `SerializationError`."""
    return Outcome("failed", type(error), str(error), error.__context__)


def make_worker_lost(reason: str) -> Outcome:
    return Outcome("lost", errors.WorkerLost, ErrorMessage(t"The task's worker was lost: {reason}"))


def make_actor_lost(reason: str) -> Outcome:
    message = ErrorMessage(
        t"The actor and its state are lost, so create a new one. Its worker was lost: {reason}"
    )
    return Outcome("lost", errors.WorkerLost, message)


def make_boot_failure(reason: str) -> Outcome:
    return Outcome("lost", errors.BootError, ErrorMessage(t"No worker could start: {reason}"))
