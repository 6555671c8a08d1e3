"""The methods that a pool, a lane and a set of options have in common."""

from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable
from inspect import markcoroutinefunction
from typing import Any, Literal, Unpack, overload

from offmain._jobs.call import submit_call
from offmain._jobs.coalescing import DEFAULT_MAX_ITEMS, DEFAULT_WINDOW, create_coalescing_key
from offmain._jobs.map import MapJob
from offmain._jobs.options import Options, TaskOptions
from offmain._jobs.stream import StreamJob
from offmain._protocol import messages
from offmain._runtime.engine import Engine
from offmain._scheduler import USER_BLOCKING
from offmain._serialization.handles import Shared
from offmain._validation import validate_callable

from .coalescer import Coalescer
from .future import Future, create_future
from .lazy_future import LazyFuture, SharedResultFuture
from .result_iterator import JobFuture, Map, Stream

type Items = Iterable[Any] | AsyncIterable[Any]


class View:
    """A pool with a set of task options. Functions may be `def` or `async def`."""

    __module__ = "offmain"

    def __init__(self, engine: Engine, options: Options, parent: View | None) -> None:
        self._engine = engine
        self._options = options
        self._parent = parent  # A pool closes when it is garbage-collected.
        if options.policy.priority_level == USER_BLOCKING:
            engine.request_reserved_workers()

    def options(self, **options: Unpack[TaskOptions]) -> View:
        """Return a reusable view in which `options` override this view's."""
        return View(self._engine, self._options.merge(options), self._parent or self)

    @overload
    def submit[**P, T](
        self, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]: ...
    @overload
    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]: ...
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Queue `fn(*args, **kwargs)` now. If the queue is full, the future fails with `QueueFull`."""
        engine, options = self._engine, self._options
        future = create_future(Future, engine, options, fn, messages.CALL)
        submit_call(engine, future._task, future, options, fn, args, kwargs)
        return future

    @overload
    def run[**P, T](
        self, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def run[**P, T](
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...
    @markcoroutinefunction
    def run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Wait for capacity in the queue, run `fn(*args, **kwargs)` in a worker, and return its result."""
        future = create_future(LazyFuture, self._engine, self._options, fn, messages.CALL)
        future._pending_call = (self, args, kwargs)
        return future

    @overload
    def share_result[**P, T](
        self, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, Shared[T]]: ...
    @overload
    def share_result[**P, T](
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, Shared[T]]: ...
    @markcoroutinefunction
    def share_result(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Like `run`, but the result becomes a shared value, which the page never decodes."""
        future = create_future(SharedResultFuture, self._engine, self._options, fn, messages.SHARE)
        future._pending_call = (self, args, kwargs)
        return future

    @overload
    def map[T](
        self,
        fn: Callable[..., Awaitable[T]],
        /,
        *iterables: Items,
        ordered: bool = ...,
        chunksize: int | None = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Map[T]: ...
    @overload
    def map[T](
        self,
        fn: Callable[..., T],
        /,
        *iterables: Items,
        ordered: bool = ...,
        chunksize: int | None = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Map[T]: ...
    @overload
    def map(
        self,
        fn: Callable[..., Any],
        /,
        *iterables: Items,
        ordered: bool = ...,
        chunksize: int | None = ...,
        return_exceptions: bool,
    ) -> Map[Any]: ...
    def map(
        self,
        fn: Callable[..., Any],
        /,
        *iterables: Items,
        ordered: bool = True,
        chunksize: int | None = None,
        return_exceptions: bool = False,
    ) -> Map[Any]:
        """Call `fn` on each item, across the workers. Use `async for`, or `await` for the list."""
        future = self._create_job_future(fn, messages.CHUNK)
        job = MapJob(self._engine, future._task, future, self._options)
        job.start(
            self._options,
            fn,
            iterables,
            ordered=ordered,
            chunksize=chunksize,
            return_exceptions=bool(return_exceptions),
        )
        return Map(job, future)

    def stream[**P, T](
        self, fn: Callable[P, Iterable[T] | AsyncIterable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Stream[T]:
        """Run a generator in a worker, and `async for` over what it yields."""
        future = self._create_job_future(fn, messages.STREAM)
        job = StreamJob(self._engine, future._task, future, self._options)
        job.start(self._options, fn, args, kwargs)
        return Stream(job, future)

    @overload
    def coalesce[Item, T](
        self, fn: Callable[[list[Item]], Awaitable[T]], window: float = ..., max_items: int = ...
    ) -> Coalescer[Item, T]: ...
    @overload
    def coalesce[Item, T](
        self, fn: Callable[[list[Item]], T], window: float = ..., max_items: int = ...
    ) -> Coalescer[Item, T]: ...
    def coalesce(
        self, fn: Callable[..., Any], window: float = DEFAULT_WINDOW, max_items: int = DEFAULT_MAX_ITEMS
    ) -> Coalescer[Any, Any]:
        """Combine the items that are added within `window` seconds into one call of `fn(items)`."""
        key = create_coalescing_key(self._options, window, max_items)
        return Coalescer(self, self._engine, self._options, validate_callable("The task", fn), key)

    def _create_job_future(self, fn: Callable[..., Any], request_type: messages.RequestType) -> JobFuture:
        future = create_future(JobFuture, self._engine, self._options, fn, request_type)
        future.view = self
        return future
