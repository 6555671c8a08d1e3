"""`Map` and `Stream`: asynchronous iterators over the results of a job."""

import asyncio
from collections.abc import Generator
from typing import Any, Self, override

from offmain._jobs.call import ignore_reply
from offmain._jobs.job import Job, JobListener
from offmain._jobs.map import MapJob
from offmain._jobs.options import Progress
from offmain._runtime.callback_queue import BatchedCallbackFuture, callback_queue
from offmain._scheduler import Priority, PublicState, Release, Task

from .future import Future


class JobFuture(Future[None], JobListener):
    """Completes when its job ends, and wakes the job's readers. It has no reference to the iterator."""

    _decoder = staticmethod(ignore_reply)
    view: object = None
    """Keeps the pool alive."""
    _readers: tuple[BatchedCallbackFuture[None], ...] = ()

    async def wait_for_results(self) -> None:
        self._readers += (reader := BatchedCallbackFuture[None](),)
        await reader

    @override
    def _on_results(self) -> None:
        readers, self._readers = self._readers, ()
        for reader in readers:
            reader._succeed(None)

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        super()._on_done(task, reply)
        self._on_results()


class ResultIterator[T]:
    """The engine has no reference to this object, so its garbage collection can cancel the job."""

    def __init__(self, job: Job, future: JobFuture) -> None:
        self._job = job
        self._future = future
        self._is_cancelled = False
        self._is_exhausted = False

    def __del__(self) -> None:
        if not self._is_exhausted:  # The garbage collector can run between any two instructions.
            callback_queue.defer(self._job.cancel, "its results have no reader")

    @property
    def state(self) -> PublicState:
        return self._future.state

    @property
    def progress(self) -> Progress | None:
        return self._future.progress

    @property
    def priority(self) -> Priority:
        return self._future.priority

    @priority.setter
    def priority(self, priority: Priority) -> None:
        self._future.priority = priority

    def cancel(self, reason: object = None) -> None:
        """Cancel the job. A reader gets `asyncio.CancelledError`."""
        self._is_cancelled, self._future._cancel_reason = True, reason
        self._job.cancel(reason)

    async def stopped(self) -> Release:
        """Wait until no worker holds any part of the job, and return how it was released."""
        return await self._job.wait_for_release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        job = self._job
        is_readable = job.buffer and not job.task.is_superseded and job.signal is None
        if not is_readable and (self._is_exhausted or not await self._wait_for_result()):
            raise StopAsyncIteration
        result: T = job.take()
        return result

    async def _wait_for_result(self) -> bool:
        """Return True when a result can be taken, or False after the last one. Raise the job's error once."""
        job, future = self._job, self._future
        while not job.buffer and not future.done():
            job.note_empty_read()
            await future.wait_for_results()
        try:
            if (error := job.get_read_error()) is not None:
                raise error
            if job.buffer:
                return True
            future.result()
            if self._is_cancelled:
                raise asyncio.CancelledError
        except BaseException:
            self._is_exhausted = True
            job.buffer.clear()
            raise
        self._is_exhausted = True
        return False


class Stream[T](ResultIterator[T]):
    """The items that a generator yields, for `async for`. A slow reader suspends the generator."""

    __module__ = "offmain"


class Map[T](ResultIterator[T]):
    """The results of a map: iterate with `async for`, or `await` for the list."""

    __module__ = "offmain"

    _job: MapJob

    def __len__(self) -> int:
        """Return the number of unread results, which tqdm shows as its total."""
        if (total_count := self._job.total_count) is None:
            raise TypeError("This map has no len(), because its input has none.")
        return total_count - self._job.read_count

    def __bool__(self) -> bool:
        return True

    def __await__(self) -> Generator[Any, None, list[T]]:
        self._job.detach_from_reader()
        return self._collect_results().__await__()

    async def _collect_results(self) -> list[T]:
        job = self._job
        if self._is_exhausted or job.collected is not None:
            raise RuntimeError("This map's results have been read already, or another await is reading them.")
        try:
            if job.buffer:
                await self._wait_for_result()  # It raises if the buffered results are no longer valid.
            job.collect_all()
            await self._wait_for_result()
            return job.collected or []
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            job.collected = None
