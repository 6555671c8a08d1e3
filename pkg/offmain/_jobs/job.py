"""The base of maps and streams: a task that fills a buffer of results, at the pace of its reader."""

from collections import deque
from math import inf
from typing import Any, override

from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._scheduler import Release, Task, outcomes

from .call import get_superseded_error
from .options import Options

_STATUSES_THAT_KEEP_RESULTS = frozenset({"completed", "failed", "lost"})


class JobListener(TaskListener):
    """`_on_done` comes after the last result is in the buffer. Its `Decoder` is `ignore_reply`."""

    __slots__ = ()

    def _on_results(self) -> None:
        """`Job.buffer` is no longer empty. This may be called inside the engine's loop, so read it later."""
        raise NotImplementedError


class Job(TaskListener):
    def __init__(self, engine: Engine, task: Task, listener: JobListener, options: Options) -> None:
        self.engine = engine
        self.task = task
        self.listener = listener
        self.signal = options.signal
        self.buffer = deque[Any]()
        self.read_count = 0
        self._refill_threshold: float = inf
        """`refill` is called when `read_count` reaches this."""
        task.needs_reader = True

    def take(self) -> Any:
        """Remove and return the oldest result in `buffer`. Check `get_read_error` first."""
        self.read_count += 1
        result = self.buffer.popleft()
        if self.read_count >= self._refill_threshold:
            self.refill()
        return result

    def get_read_error(self) -> Exception | None:
        """Return the error that replaces the unread results, which can arise after the task has completed."""
        if self.buffer and self.signal is not None and self.signal.aborted and not self.task.is_superseded:
            return outcomes.make_aborted(self.signal.reason).create_error()
        return get_superseded_error(self.task)

    def note_empty_read(self) -> None:
        """The reader found the buffer empty, and is about to wait."""

    def refill(self) -> None:
        """Request more results from the workers."""
        raise NotImplementedError

    def cancel(self, reason: object = None) -> None:
        """Discard the unread results, and cancel the task if it has not ended."""
        self.buffer.clear()
        if self.task.outcome is None:
            self.engine.end_task(self.task, outcomes.make_cancelled(reason))

    def detach_from_reader(self) -> None:
        """The job now completes without a reader, so a closing pool waits for it."""
        self.task.needs_reader = False

    async def wait_for_release(self) -> Release:
        """Wait until no worker holds any part of the job."""
        return await self.engine.wait_for_release(self.task)

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        # The results that preceded a failure can still be read. Those of a cancelled job cannot.
        outcome = task.outcome or outcomes.CANCELLED
        if outcome is not outcomes.RESULTS_TRUNCATED and outcome.status not in _STATUSES_THAT_KEEP_RESULTS:
            self.buffer.clear()
        self.listener._on_done(task, reply)

    @property
    @override
    def _accepts_cleanup_output(self) -> bool:  # type: ignore[override]
        return self.listener._accepts_cleanup_output

    @override
    def _on_progress(self, done: float, total: float | None, message: str | None) -> None:
        self.listener._on_progress(done, total, message)

    @override
    def _on_output(self, stream: str, text: str) -> bool:
        return self.listener._on_output(stream, text)
