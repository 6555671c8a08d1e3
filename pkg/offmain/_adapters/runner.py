"""Running calls and maps for a process pool's interface: in workers, or in place if this is a worker."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any, override

import offmain

from .browser import cpu_count
from .chunks import ChunkCall
from .condition import Condition
from .future import Future
from .results import Job

type ErrorConverter = Callable[[BaseException], BaseException]
"""Returns what the emulated library raises for a task's exception."""


class Runner(ABC):
    def __init__(self, worker_count: int, convert_error: ErrorConverter) -> None:
        self.worker_count = worker_count
        self.changed = Condition()
        """Notified whenever a future or a job makes progress."""
        self.is_closed = False
        self.fatal_error: BaseException | None = None
        """The error with which `terminate` failed the pending work."""
        self._convert_error = convert_error
        self._tasks: dict[Future[Any], offmain.Future[Any]] = {}
        self._jobs: dict[Job, offmain.Map[Any] | None] = {}

    @abstractmethod
    def submit(
        self, function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Future[Any]:
        """Start `function(*args, **kwargs)`."""

    @abstractmethod
    def start_job(self, job: Job, call: ChunkCall, chunks: Iterable[Any], *, ordered: bool = True) -> Job:
        """Start `call` on each of `chunks`, with the outcomes going to `job`, and return `job`."""

    def is_idle(self) -> bool:
        return not (self._tasks or self._jobs)

    def is_running(self, future: Future[Any]) -> bool:
        """A process pool commits its oldest calls to its workers at once, even while those are starting."""
        task = self._tasks.get(future)
        return task is None or task.state != "queued" or future in islice(self._tasks, self.worker_count)

    def cancel_call(self, future: Future[Any]) -> None:
        self._tasks.pop(future).cancel()

    def cancel_pending(self) -> None:
        for future in [*self._tasks]:
            future.cancel()
        for job in self._jobs:
            job.cancel()

    def close(self) -> None:
        """End the workers once the pending work has finished."""
        self.is_closed = True

    def terminate(self, error: BaseException) -> None:
        """Interrupt the pending work, fail it with `error`, and end the workers."""
        self.fatal_error = self.fatal_error or error
        self.is_closed = True
        tasks, self._tasks, jobs, self._jobs = self._tasks, {}, self._jobs, {}
        for work in (*tasks.values(), *jobs.values()):
            if work is not None:
                work.cancel()
        for future in tasks:
            future.set_exception(error)
        for job in jobs:
            job.finish(error)
        self.changed.notify_all()

    def _handle_error(self, task_error: BaseException) -> BaseException:
        error = self._convert_error(task_error)
        is_broken = error is not task_error and isinstance(error, BrokenExecutor)
        if is_broken or isinstance(error, offmain.BootError):
            self.terminate(error)
        return error


class WorkerRunner(Runner):
    def __init__(
        self, pool: offmain.Pool, worker_count: int, convert_error: ErrorConverter, *, groups_chunks: bool
    ) -> None:
        """With `groups_chunks`, the pool may send several short chunks of a job as one task."""
        super().__init__(worker_count, convert_error)
        self._pool = pool
        self._chunks_per_task = None if groups_chunks else 1
        self._background_tasks = set[asyncio.Future[None]]()

    @override
    def submit(
        self, function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Future[Any]:
        future: Future[Any] = Future(self)
        task = self._tasks[future] = self._pool.submit(function, *args, **kwargs)
        task.add_done_callback(partial(self._on_task_done, future))
        return future

    @override
    def start_job(self, job: Job, call: ChunkCall, chunks: Iterable[Any], *, ordered: bool = True) -> Job:
        items = job.read_until_cancelled(chunks)
        outcomes = self._jobs[job] = self._pool.map(
            call,
            items if isinstance(chunks, list) else _read_in_task(items),
            ordered=ordered,
            chunksize=self._chunks_per_task,
            return_exceptions=True,
        )
        self._run_in_background(self._collect_outcomes(job, outcomes))
        return job

    @override
    def close(self) -> None:
        if not self.is_closed:
            super().close()
            self._run_in_background(self._close_when_idle())

    @override
    def terminate(self, error: BaseException) -> None:
        self._run_in_background(self._pool.close(cancel=True))
        super().terminate(error)

    def _run_in_background(self, coroutine: Any) -> None:
        self._background_tasks.add(task := asyncio.ensure_future(coroutine))
        task.add_done_callback(self._background_tasks.discard)

    async def _close_when_idle(self) -> None:
        await self.changed.wait_for_async(self.is_idle)
        await self._pool.close()

    def _on_task_done(self, future: Future[Any], task: offmain.Future[Any]) -> None:
        if task.cancelled():
            self.changed.notify_all()
            return
        error = task.exception()
        if self._tasks.pop(future, None) is None:
            return
        if error is None:
            future.set_result(task.result())
        else:
            future.set_exception(self._handle_error(error))

    async def _collect_outcomes(self, job: Job, outcomes: offmain.Map[Any]) -> None:
        """Read eagerly, because a process pool runs every item whether or not its result is read."""
        last_outcome = None
        try:
            async for outcome in outcomes:
                converted = outcome if type(outcome) is list else self._handle_error(outcome)
                if job.is_done:
                    return
                job.outcomes.append(converted)
                self.changed.notify_all()
        except offmain.Error as error:
            last_outcome = self._handle_error(error)
        except Exception as input_error:
            last_outcome = input_error
        if self._jobs.pop(job, None) is not None:
            self.changed.notify_all()
            job.finish(last_outcome)


async def _read_in_task[T](items: Iterable[T]) -> AsyncIterator[T]:
    """A pool reads an asynchronous input in a task of its own, where `items` may block on another `imap`."""
    for item in items:
        yield item


class InlineRunner(Runner):
    """Runs each call at once, in the current worker. Arguments are copied, as they would be for a process."""

    def initialize(self, initializer: Callable[..., object], initargs: Iterable[object]) -> None:
        try:
            initializer(*deepcopy(initargs))
        except Exception as error:
            boot_error = offmain.BootError(f"The initializer raised {error!r}.")
            boot_error.__cause__ = error
            self._handle_error(boot_error)

    @override
    def submit(
        self, function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Future[Any]:
        future: Future[Any] = Future(self)
        try:
            function, args, kwargs = deepcopy((function, args, kwargs))
            result = function(*args, **kwargs)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)
        return future

    @override
    def start_job(self, job: Job, call: ChunkCall, chunks: Iterable[Any], *, ordered: bool = True) -> Job:
        """A list runs now. Any other input may be endless, so it runs as it is read, or at `close`."""
        job.steps = self._run_chunks(job, call, job.read_until_cancelled(chunks))
        self._jobs[job] = None
        if isinstance(chunks, list):
            job.run_remaining_steps()
        return job

    @override
    def close(self) -> None:
        super().close()
        for job in [*self._jobs]:
            job.run_remaining_steps()

    def _run_chunks(self, job: Job, call: ChunkCall, chunks: Iterable[Any]) -> Iterator[None]:
        input_error = None
        try:
            for chunk in chunks:
                future = self.submit(call, (chunk,), {})
                job.outcomes.append(future.result() if (error := future.exception()) is None else error)
                yield
        except Exception as error:
            input_error = error
        del self._jobs[job]
        job.finish(input_error)


def create_pool(worker_count: int, **options: Any) -> offmain.Pool:
    """Return a pool that, like a process pool, has no queue limit and no worker for urgent tasks."""
    return offmain.Pool(worker_count, reserved=0, max_queued=sys.maxsize, max_queued_bytes=2**53, **options)


def create_runner(
    worker_count: int | None,
    initializer: Callable[..., object] | None,
    initargs: Iterable[object],
    max_worker_tasks: int | None,
    convert_error: ErrorConverter,
) -> Runner:
    if initializer is not None and not callable(initializer):
        raise TypeError(f"initializer must be a callable, not {initializer!r}")
    worker_count = worker_count or cpu_count()
    if offmain.in_worker():
        runner = InlineRunner(worker_count, convert_error)
        if initializer is not None:
            runner.initialize(initializer, tuple(initargs))
        return runner
    pool = create_pool(
        worker_count,
        initializer=initializer,
        initargs=tuple(initargs),
        max_worker_tasks=max_worker_tasks,
        # A worker's globals must last as long as a process's do.
        idle_timeout=None,
        max_worker_memory=None,
        # A running task is cancelled only by `terminate`, after which no task sees the worker's state.
        interrupt=True,
    )
    return WorkerRunner(pool, worker_count, convert_error, groups_chunks=max_worker_tasks is None)
