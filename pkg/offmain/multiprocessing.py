"""`multiprocessing.Pool` on Web Workers."""

import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from functools import partial
from itertools import batched, chain
from math import ceil
from multiprocessing import TimeoutError  # noqa: A004
from typing import Any, NoReturn, Self, override

import offmain

from ._adapters.browser import cpu_count
from ._adapters.chunks import ChunkCall
from ._adapters.errors import ALTERNATIVES, convert_to_remote_error, create_unsupported_function
from ._adapters.future import Future
from ._adapters.results import Job, ResultIterator
from ._adapters.runner import Runner, create_runner

__all__ = ["AsyncResult", "Pool", "TimeoutError", "cpu_count"]

CHUNKS_PER_WORKER = 4
"""How many chunks `map` makes for each worker when `chunksize` is None."""

type Callback[T] = Callable[[T], object] | None


def __getattr__(name: str) -> object:
    if name not in ALTERNATIVES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return create_unsupported_function(name)


class AsyncResult[T]:
    """The result of an `_async` method. `await result` is the awaitable form of `result.get()`."""

    _AWAITABLE_FORM = "`await pool.apply_async(...)`, `await pool.map_async(...)` or `await result`"

    def __init__(self, future: Future[T]) -> None:
        self._future = future

    def ready(self) -> bool:
        return self._future.wait(0, self._AWAITABLE_FORM)

    def successful(self) -> bool:
        if not self.ready():
            raise ValueError(f"{self!r} not ready")
        return self._future.exception() is None

    def wait(self, timeout: float | None = None) -> None:
        self._future.wait(timeout, self._AWAITABLE_FORM)

    def get(self, timeout: float | None = None) -> T:
        if not self._future.wait(timeout, self._AWAITABLE_FORM):
            raise TimeoutError(f"The result was not ready within timeout={timeout}.")
        return self._future.result()

    def __await__(self) -> Generator[Any, None, T]:
        return self._future.__await__()


class _IMapIterator[T](ResultIterator[T]):
    @override
    def _create_timeout_error(self) -> Exception:
        return TimeoutError("The next result was not ready within the timeout.")


def _invoke_callback[T](
    runner: Runner, callback: Callback[T], error_callback: Callback[BaseException], future: Any
) -> None:
    if (error := future.exception()) is None:
        if callback is not None:
            callback(future.result())
    elif error_callback is not None and not (
        error is runner.fatal_error and type(error) is offmain.PoolClosed
    ):
        error_callback(error)


def _set_map_result(future: Future[list[Any]], job: Job) -> None:
    outcomes: Iterable[Any] = job.outcomes
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        future.set_exception(errors[0])
    else:
        future.set_result([*chain.from_iterable(outcomes)])


class Pool:
    """Runs calls in Web Workers. In a task it runs them in that task's worker. `context` is ignored."""

    _state = "INIT"

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        maxtasksperchild: int | None = None,
        context: object = None,
    ) -> None:
        if processes is not None and processes < 1:
            raise ValueError(f"Number of processes must be at least 1, not {processes}")
        if maxtasksperchild is not None and (not isinstance(maxtasksperchild, int) or maxtasksperchild < 1):
            raise ValueError(f"maxtasksperchild must be a positive int or None, not {maxtasksperchild!r}")
        self._runner = create_runner(
            processes, initializer, initargs, maxtasksperchild, convert_to_remote_error
        )
        self._processes = self._runner.worker_count  # Programs read this attribute for the pool's size.
        self._state = "RUN"

    def apply[T](
        self, func: Callable[..., T], args: Iterable[Any] = (), kwds: Mapping[str, Any] | None = None
    ) -> T:
        return self.apply_async(func, args, kwds).get()

    def apply_async[T](
        self,
        func: Callable[..., T],
        args: Iterable[Any] = (),
        kwds: Mapping[str, Any] | None = None,
        callback: Callback[T] = None,
        error_callback: Callback[BaseException] = None,
    ) -> AsyncResult[T]:
        future = self._get_runner().submit(func, tuple(args), kwds or {})
        return self._create_result(future, callback, error_callback)

    def map[T](
        self, func: Callable[[Any], T], iterable: Iterable[Any], chunksize: int | None = None
    ) -> list[T]:
        return self.map_async(func, iterable, chunksize).get()

    def map_async[T](
        self,
        func: Callable[[Any], T],
        iterable: Iterable[Any],
        chunksize: int | None = None,
        callback: Callback[list[T]] = None,
        error_callback: Callback[BaseException] = None,
    ) -> AsyncResult[list[T]]:
        future = self._start_map(ChunkCall(func, unpack=False), iterable, chunksize)
        return self._create_result(future, callback, error_callback)

    def starmap[T](
        self, func: Callable[..., T], iterable: Iterable[Iterable[Any]], chunksize: int | None = None
    ) -> list[T]:
        return self.starmap_async(func, iterable, chunksize).get()

    def starmap_async[T](
        self,
        func: Callable[..., T],
        iterable: Iterable[Iterable[Any]],
        chunksize: int | None = None,
        callback: Callback[list[T]] = None,
        error_callback: Callback[BaseException] = None,
    ) -> AsyncResult[list[T]]:
        future = self._start_map(ChunkCall(func, unpack=True), iterable, chunksize)
        return self._create_result(future, callback, error_callback)

    def imap[T](
        self, func: Callable[[Any], T], iterable: Iterable[Any], chunksize: int = 1
    ) -> ResultIterator[T]:
        """Return an iterator of the results, for `for`, `async for` or `next(timeout)`."""
        return self._start_imap(func, iterable, chunksize, ordered=True)

    def imap_unordered[T](
        self, func: Callable[[Any], T], iterable: Iterable[Any], chunksize: int = 1
    ) -> ResultIterator[T]:
        return self._start_imap(func, iterable, chunksize, ordered=False)

    def close(self) -> None:
        if self._state == "RUN":
            self._state = "CLOSE"
            self._runner.close()

    def terminate(self) -> None:
        """Interrupt the pending work. Its results raise `offmain.PoolClosed`, and no callback is called."""
        self._state = "TERMINATE"
        self._runner.terminate(offmain.PoolClosed("The pool was terminated before this result was ready."))

    def join(self) -> None:
        if self._state == "RUN":
            raise ValueError("Pool is still running")
        self._runner.changed.wait_for(self._runner.is_idle, None, "`await result` on each pending result")

    def __enter__(self) -> Self:
        self._get_runner()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.terminate()

    def __del__(self) -> None:
        if self._state == "RUN":
            message = f"unclosed running multiprocessing pool {self!r}"
            warnings.warn(message, ResourceWarning, stacklevel=1, source=self)

    @override
    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("A Pool cannot be pickled or passed to a worker.")

    def _get_runner(self) -> Runner:
        if self._state != "RUN":
            raise ValueError("Pool not running")
        if self._runner.fatal_error is not None:
            raise self._runner.fatal_error
        return self._runner

    def _create_result[T](
        self, future: Future[T], callback: Callback[T], error_callback: Callback[BaseException]
    ) -> AsyncResult[T]:
        if callback is not None or error_callback is not None:
            future.add_done_callback(partial(_invoke_callback, self._runner, callback, error_callback))
        return AsyncResult(future)

    def _start_map(
        self, call: ChunkCall, iterable: Iterable[Any], chunksize: int | None
    ) -> Future[list[Any]]:
        runner, items = self._get_runner(), [*iterable]
        if chunksize is None or not items:
            chunksize = ceil(len(items) / (CHUNKS_PER_WORKER * runner.worker_count)) or 1
        future: Future[list[Any]] = Future(runner)
        runner.start_job(Job(partial(_set_map_result, future)), call, [*_split(items, chunksize)])
        return future

    def _start_imap[T](
        self, func: Callable[[Any], T], iterable: Iterable[Any], chunksize: int, *, ordered: bool
    ) -> ResultIterator[T]:
        runner, chunks = self._get_runner(), _split(iterable, chunksize)
        job = runner.start_job(Job(), ChunkCall(func, unpack=False), chunks, ordered=ordered)
        return _IMapIterator(runner.changed, [job])


def _split(items: Iterable[Any], chunksize: int) -> Iterable[tuple[Any, ...]]:
    if chunksize < 1:
        raise ValueError(f"Chunksize must be 1+, not {chunksize!r}")
    return batched(items, chunksize, strict=False)
