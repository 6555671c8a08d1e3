"""The interface through which the runtime reports a task's events."""

from typing import Any

from offmain._platform.ffi import Js
from offmain._scheduler import Task


class TaskListener:
    """The methods start with an underscore because the public `Future` implements them.

    The engine calls `_on_done` inside its loop. To submit more tasks in response, use `callback_queue`.
    """

    __slots__ = ()

    _accepts_cleanup_output = False
    """If true, `_on_output` also receives what the task prints after its cancellation."""

    def _on_done(self, task: Task, reply: Any) -> None:
        """`task` has its outcome. Called exactly once. Pass both arguments to `decode_outcome`."""
        raise NotImplementedError

    def _on_progress(self, done: float, total: float | None, message: str | None) -> None:
        """The task called `offmain.progress`."""

    def _on_output(self, stream: str, text: str) -> bool:
        """The task printed `text`. Return False to have it written to the page's own `stream`."""
        return False

    def _on_state_saved(self, state: Any) -> None:
        """The task called `offmain.save_state`. The runtime keeps its own copy for the next attempt."""


class StreamListener(TaskListener):
    """The listener of a STREAM request."""

    __slots__ = ()

    def _on_items(self, items: list[Any], extra: Js) -> None:
        """`items` is the value of an ITEMS report."""
        raise NotImplementedError

    def _on_suspended(self) -> None:
        """The generator has used its item credit, and waits for `Scheduler.resume_stream`."""
        raise NotImplementedError


class ChunkListener(TaskListener):
    """The listener of a CHUNK request."""

    __slots__ = ()

    def _on_item_started(self, index: int) -> None:
        raise NotImplementedError

    def _on_item_finished(self, value: Any, extra: Js) -> None:
        """`value` holds the fields of an `ItemReport`."""
        raise NotImplementedError

    def _on_crash(self, task: Task) -> None:
        """The worker crashed, and all its reports have been delivered. A retry or `_on_done` follows."""
        raise NotImplementedError
