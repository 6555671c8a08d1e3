"""Reading the results of a map one at a time, with `for` or `async for`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any, Self

from .condition import Condition

type Outcome = list[Any] | BaseException
"""The results of one chunk, or the exception that it raised."""


class Job:
    """The unread outcomes of a sequence of chunks."""

    def __init__(self, on_done: Callable[[Job], object] | None = None) -> None:
        self.outcomes = deque[Outcome]()
        self.is_done = False
        self.is_cancelled = False
        self.steps: Iterator[None] | None = None
        """For a job that runs in the reader's own thread: each step runs one chunk."""
        self.on_cancel: Callable[[], object] | None = None
        self._on_done = on_done

    def read_until_cancelled[T](self, chunks: Iterable[T]) -> Iterator[T]:
        for chunk in chunks:
            if self.is_cancelled:
                raise CancelledError
            yield chunk

    def cancel(self) -> None:
        """Start no more chunks. As in a process pool, those that have been dispatched run to their end."""
        self.is_cancelled = True
        if self.on_cancel is not None:
            self.on_cancel()

    def has_outcome(self) -> bool:
        if self.steps is not None and not self.outcomes:
            next(self.steps, None)
        return bool(self.outcomes)

    def run_remaining_steps(self) -> None:
        deque(self.steps or (), maxlen=0)

    def finish(self, last_outcome: Outcome | None = None) -> None:
        if last_outcome is not None:
            self.outcomes.append(last_outcome)
        self.is_done, self.steps, self.on_cancel = True, None, None
        on_done, self._on_done = self._on_done, None
        if on_done is not None:
            on_done(self)


class ResultIterator[T]:
    """Yields the results of `jobs` in order. It takes `window_size` jobs, or all, then one as each ends."""

    def __init__(self, changed: Condition, jobs: Iterable[Job], window_size: int | None = None) -> None:
        self._changed = changed
        self._unstarted_jobs = iter(jobs)
        self._reversed_results: list[T] = []
        self._jobs = deque(islice(self._unstarted_jobs, window_size))

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> T:
        return self.next(self._get_timeout())

    def next(self, timeout: float | None = None) -> T:
        is_ready = self._changed.wait_for(self._is_ready, timeout, "`async for` over this iterator")
        return self._take_result(is_ready, StopIteration)

    async def __anext__(self) -> T:
        is_ready = await self._changed.wait_for_async(self._is_ready, self._get_timeout())
        return self._take_result(is_ready, StopAsyncIteration)

    def _get_timeout(self) -> float | None:
        return None

    def _create_timeout_error(self) -> Exception:
        return TimeoutError()

    def _is_ready(self) -> bool:
        jobs = self._jobs
        while jobs and not (self._reversed_results or jobs[0].has_outcome()):
            if not jobs[0].is_done:
                return False
            jobs.popleft()
            jobs += islice(self._unstarted_jobs, 1)
        return True

    def _take_result(self, is_ready: bool, stop_error: type[Exception]) -> T:
        if not is_ready:
            raise self._create_timeout_error()
        if not self._reversed_results:
            if not self._jobs:
                raise stop_error
            if isinstance(outcome := self._jobs[0].outcomes.popleft(), BaseException):
                raise outcome
            self._reversed_results = outcome[::-1]
        return self._reversed_results.pop()
