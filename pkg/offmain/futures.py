"""`concurrent.futures.ProcessPoolExecutor` on Web Workers. The standard `wait` and `as_completed` work."""

import logging
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import as_completed, wait
from functools import partial
from itertools import batched
from time import monotonic
from typing import Any, Self, override

import offmain

from ._adapters.chunks import ChunkCall
from ._adapters.condition import Condition
from ._adapters.errors import get_pickling_error
from ._adapters.future import Future
from ._adapters.results import Job, ResultIterator
from ._adapters.runner import create_runner

__all__ = ["ProcessPoolExecutor", "as_completed", "wait"]


def _create_broken_error(message: str) -> Exception:
    # This module imports most of `multiprocessing`, which would delay the first task.
    from concurrent.futures.process import BrokenProcessPool

    return BrokenProcessPool(message)


def _convert_error(error: BaseException) -> BaseException:
    if not isinstance(error, offmain.WorkerLost | offmain.BootError):
        return get_pickling_error(error)
    if isinstance(error, offmain.BootError):
        logging.getLogger("concurrent.futures").critical("Cannot start a worker: %s", error)
    broken_error = _create_broken_error(f"The process pool is not usable anymore. {error}")
    broken_error.__cause__ = error
    return broken_error


class _MapIterator[T](ResultIterator[T]):
    """Like the standard executor's generator, it cancels the pending calls if reading it ends early."""

    def __init__(
        self, changed: Condition, jobs: Iterable[Job], window_size: int | None, timeout: float | None
    ) -> None:
        self._has_started = False
        self._deadline = None if timeout is None else monotonic() + timeout
        super().__init__(changed, jobs, window_size)

    def close(self) -> None:
        self._reversed_results.clear()
        while self._jobs:
            self._jobs.pop().cancel()

    def __del__(self) -> None:
        if self._has_started:
            self.close()

    @override
    def _get_timeout(self) -> float | None:
        return None if self._deadline is None else self._deadline - monotonic()

    @override
    def _take_result(self, is_ready: bool, stop_error: type[Exception]) -> T:
        self._has_started = True
        try:
            return super()._take_result(is_ready, stop_error)
        except BaseException:
            self.close()
            raise


def _finish_job(job: Job, future: futures.Future[list[Any]]) -> None:
    error = futures.CancelledError() if future.cancelled() else future.exception()
    job.finish(future.result() if error is None else error)


class ProcessPoolExecutor(futures.Executor):
    """Runs calls in Web Workers. In a task it runs them in that task's worker. `mp_context` is ignored."""

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: object = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        *,
        max_tasks_per_child: int | None = None,
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError(f"max_workers must be greater than 0, not {max_workers}")
        if not isinstance(max_tasks_per_child, int | None):
            raise TypeError(f"max_tasks_per_child must be an integer, not {max_tasks_per_child!r}")
        if max_tasks_per_child is not None and max_tasks_per_child < 1:
            raise ValueError(f"max_tasks_per_child must be >= 1, not {max_tasks_per_child}")
        self._runner = create_runner(max_workers, initializer, initargs, max_tasks_per_child, _convert_error)
        self._max_workers = self._runner.worker_count  # dask and other libraries read this attribute.

    @property
    def _broken(self) -> BaseException | None:
        return self._runner.fatal_error

    @override
    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._runner.is_closed:
            raise self._create_closed_error()
        return self._runner.submit(fn, args, kwargs)

    @override
    def map[T](
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> ResultIterator[T]:
        """Return an iterator of the results, for `for` or `async for`."""
        if chunksize < 1:
            raise ValueError(f"chunksize must be >= 1, not {chunksize}")
        if not isinstance(buffersize, int | None):
            raise TypeError(f"buffersize must be an integer or None, not {buffersize!r}")
        if buffersize is not None and buffersize < 1:
            raise ValueError(f"buffersize must be None or > 0, not {buffersize}")
        if self._runner.is_closed:
            raise self._create_closed_error()
        call = ChunkCall(fn, unpack=len(iterables) != 1)
        items = iterables[0] if len(iterables) == 1 else zip(*iterables, strict=False)
        chunks = batched(items, chunksize, strict=False)
        jobs: Iterable[Job] = (self._submit_chunk(call, chunk) for chunk in chunks)
        # Code that overrides `submit`, such as tqdm's `process_map`, expects a call for each chunk.
        if buffersize is None and getattr(self.submit, "__func__", None) is ProcessPoolExecutor.submit:
            jobs = [self._runner.start_job(Job(), call, [*chunks])]
        return _MapIterator(self._runner.changed, jobs, buffersize, timeout)

    @override
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if cancel_futures:
            self._runner.cancel_pending()
        self._runner.close()
        if wait:
            self._runner.changed.wait_for(self._runner.is_idle, None, "`async with executor`")

    def terminate_workers(self) -> None:
        """Cancel the pending calls, and interrupt the running ones, which raise `BrokenProcessPool`."""
        self._runner.cancel_pending()
        self._runner.terminate(_create_broken_error("The workers were terminated by terminate_workers()."))

    kill_workers = terminate_workers

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        self._runner.close()
        await self._runner.changed.wait_for_async(self._runner.is_idle)

    def _submit_chunk(self, call: ChunkCall, chunk: tuple[Any, ...]) -> Job:
        job, future = Job(), self.submit(call, chunk)
        job.on_cancel = future.cancel
        future.add_done_callback(partial(_finish_job, job))
        return job

    def _create_closed_error(self) -> Exception:
        if self._broken is not None:
            return _create_broken_error(str(self._broken))
        return RuntimeError("cannot schedule new futures after shutdown")
