"""The errors that the adapters raise in place of offmain's own, or for what workers cannot provide."""

from collections.abc import Callable
from traceback import format_exception
from typing import NoReturn

import offmain

_POOL = "Use Pool.apply_async or ProcessPoolExecutor.submit, or offmain.Pool.actor for a long-lived worker."
_CHANNEL = "Return results from the tasks of a Pool, or yield them through offmain.Pool.stream."
_STATE = "Use offmain.Pool.share for read-only data, or offmain.Pool.actor for mutable state."
_LOCK = "Use offmain.Pool.lane(name, max_running=1) or offmain.Pool.actor to run calls one at a time."

FACTORY_ALTERNATIVES = {
    **dict.fromkeys(("Queue", "JoinableQueue", "SimpleQueue", "Pipe"), _CHANNEL),
    **dict.fromkeys(("Manager", "Value", "RawValue", "Array", "RawArray"), _STATE),
    **dict.fromkeys(
        ("Lock", "RLock", "Condition", "Semaphore", "BoundedSemaphore", "Event", "Barrier"), _LOCK
    ),
}
"""The unsupported methods of a `multiprocessing` context."""
ALTERNATIVES = FACTORY_ALTERNATIVES | {"Process": _POOL, "pool.ThreadPool": _POOL, "shared_memory": _STATE}


class UnsupportedError(NotImplementedError, OSError):
    """Libraries such as tqdm catch `OSError` to detect a platform that has no locks between processes."""


def describe_unsupported(name: str) -> str:
    return (
        f"multiprocessing.{name} is not supported, because Web Workers share no memory. {ALTERNATIVES[name]}"
    )


def create_unsupported_function(name: str) -> Callable[..., NoReturn]:
    def raise_unsupported(*_args: object, **_kwargs: object) -> NoReturn:
        raise UnsupportedError(describe_unsupported(name))

    return raise_unsupported


def get_pickling_error(error: BaseException) -> BaseException:
    """Return the exception that pickling raised if that caused `error`, and otherwise `error` itself."""
    if not isinstance(error, offmain.SerializationError) or not isinstance(error.__context__, Exception):
        return error
    pickling_error = error.__context__
    pickling_error.add_note(str(error))
    return pickling_error


def convert_to_remote_error(error: BaseException) -> BaseException:
    """Move a task's traceback and exception chain into the text of `__cause__`, as process pools do."""
    if isinstance(error, offmain.Error):
        return get_pickling_error(error)
    # This module is slow to import, which would delay the first task.
    from multiprocessing.pool import RemoteTraceback  # type: ignore[attr-defined]

    error.__cause__ = RemoteTraceback(f'\n"""\n{"".join(format_exception(error))}"""')
    return error.with_traceback(None)
