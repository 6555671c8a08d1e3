"""Runs cleanup when an object is garbage-collected."""

from collections.abc import Callable
from typing import Any
from weakref import WeakMethod, finalize

from offmain._runtime.callback_queue import callback_queue


def register_finalizer(target: object, method: Callable[[Any], object], argument: object) -> None:
    """Call `method(argument)` soon after `target` is collected.

    `method` is referenced weakly, because a traceback or a callback in its object may refer to `target`.
    """
    finalize(target, _defer_call, WeakMethod(method), argument)


def _defer_call(reference: WeakMethod[Callable[[Any], object]], argument: object) -> None:
    if (method := reference()) is not None:
        callback_queue.defer(method, argument)  # The garbage collector can run between any two instructions.
