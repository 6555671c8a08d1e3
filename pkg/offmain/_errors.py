"""The error classes and their codes."""


class Error(Exception):
    """The base of every error that offmain raises."""

    __module__ = "offmain"
    code: str = "ERROR"
    """A stable name for the kind of error."""
    retryable: bool = False
    """True if retrying the same call may succeed."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__ == __name__:
            cls.__module__ = "offmain"  # Tracebacks then show the name that users import.


class TaskFailed(Error):
    """A task raised this error, or an exception that cannot be re-raised on the page with its own type."""

    code = "TASK_FAILED"
    type_name: str | None = None
    """The type name of the original exception, if this error replaces one."""

    def __init__(self, message: str, *, code: str = "TASK_FAILED", retryable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable


class SerializationError(Error):
    """A value cannot be serialized or deserialized between the page and a worker."""

    code = "SERIALIZATION_FAILED"


class Stopped(Error):
    """The task was aborted, superseded or dropped. This error is not logged if it is never retrieved."""

    code = "STOPPED"


class Aborted(Stopped):
    """The task's `signal` fired, or the page was hidden under `when_hidden="cancel"`."""

    code = "ABORTED"


class Superseded(Stopped):
    """A newer task was submitted with the same `supersedes` key."""

    code = "SUPERSEDED"


class Dropped(Stopped):
    """The overload policy of the task's lane discarded it."""

    code = "DROPPED"
    retryable = True


class QueueFull(Error):
    """The queue has reached `max_queued` or `max_queued_bytes`."""

    code = "QUEUE_FULL"
    retryable = True


class PayloadTooLarge(Error):
    """One task's arguments exceed `max_queued_bytes`."""

    code = "PAYLOAD_TOO_LARGE"


class DeadlineExceeded(Error, TimeoutError):
    """The task's `timeout` or `run_timeout` expired."""

    code = "DEADLINE_EXCEEDED"


class WorkerLost(Error):
    """The task's worker crashed or was replaced."""

    code = "WORKER_LOST"
    retryable = True


class BootError(Error):
    """No worker could start."""

    code = "BOOT_FAILED"
    retryable = True


class PoolClosed(Error):
    """The pool or actor is closed."""

    code = "POOL_CLOSED"
