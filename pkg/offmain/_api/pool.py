"""`Pool`, and the default pool that `to_worker` uses."""

from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from dataclasses import replace
from inspect import markcoroutinefunction
from typing import Any, Literal, Self, Unpack, overload

from offmain._jobs.console import ConsoleJob, Files, get_default_console_options, merge_console_options
from offmain._jobs.lane import create_lane
from offmain._jobs.options import Options, TaskOptions
from offmain._jobs.sharing import share_value
from offmain._runtime.engine import Engine
from offmain._runtime.worker_config import create_worker_config, get_default_worker_count, require_browser
from offmain._scheduler import Limits, Stats, TaskMetric, outcomes
from offmain._serialization.handles import Shared
from offmain._validation import (
    validate_callable,
    validate_count,
    validate_iterable,
    validate_key,
    validate_limit,
    validate_optional,
    validate_string,
)

from .actor import Actor, create_actor
from .closing import close_engine
from .console import Console
from .finalizers import register_finalizer
from .view import View


class Pool(View):
    """A set of Web Workers with a task queue. Task options that are passed here are its defaults."""

    __module__ = "offmain"

    def __init__(
        self,
        workers: int | None = None,
        *,
        reserved: int | None = None,
        max_queued: int = 10_000,
        max_queued_bytes: int = 256 * 2**20,
        concurrency: int = 1,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        packages: Iterable[str] = (),
        preload: Iterable[str] = (),
        boot_timeout: float | None = 120,
        idle_timeout: float | None = 60,
        max_worker_memory: int | None = 2**30,
        max_worker_tasks: int | None = None,
        on_metric: Callable[[TaskMetric], object] | None = None,
        index_url: str | None = None,
        worker_url: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> None:
        limits = Limits(
            workers=1 if workers is None else validate_count("workers", workers, minimum=1),
            reserved=int(workers != 1)
            if reserved is None
            else validate_count("reserved", reserved, minimum=0),
            max_queued=validate_count("max_queued", max_queued, minimum=1),
            max_queued_bytes=validate_count("max_queued_bytes", max_queued_bytes, minimum=1),
            boot_timeout=validate_limit("boot_timeout", boot_timeout, positive=True),
            idle_timeout=validate_limit("idle_timeout", idle_timeout),
            max_worker_memory=validate_optional(
                validate_count, "max_worker_memory", max_worker_memory, minimum=1
            ),
            max_worker_tasks=validate_optional(
                validate_count, "max_worker_tasks", max_worker_tasks, minimum=1
            ),
        )
        validate_count("concurrency", concurrency, minimum=1)
        requirements = [
            validate_string("Each of packages", name) for name in validate_iterable("packages", packages)
        ]
        module_names = [
            validate_string("Each of preload", name) for name in validate_iterable("preload", preload)
        ]
        validate_optional(validate_callable, "initializer", initializer)
        validate_optional(validate_callable, "on_metric", on_metric)
        validate_optional(validate_string, "index_url", index_url)
        validate_optional(validate_string, "worker_url", worker_url)
        initializer_args = validate_iterable("initargs", initargs)
        default_options = Options.parse(options)
        require_browser()
        config = create_worker_config(
            worker_url=worker_url,
            index_url=index_url,
            concurrency=concurrency,
            packages=requirements,
            preload=module_names,
            initializer=initializer,
            initargs=initializer_args,
        )
        engine = Engine(replace(limits, workers=workers or get_default_worker_count()), config)
        engine.metric_observers += [] if on_metric is None else [on_metric]
        super().__init__(engine, default_options, None)
        register_finalizer(self, engine.close_workers, outcomes.POOL_CLOSED)

    async def ready(self, workers: int = 1) -> None:
        """Start `workers` general workers, and wait for them and for any others that are booting."""
        if validate_count("workers", workers, minimum=0) > (
            max_count := self._engine.scheduler.limits.workers
        ):
            raise ValueError(f"The pool has at most {max_count} workers, so {workers} can never be ready.")
        await self._engine.wait_until_ready(workers)

    async def close(self, *, cancel: bool = False) -> None:
        """Reject new tasks, finish or `cancel` the admitted ones, and terminate the workers."""
        await close_engine(self._engine, outcomes.POOL_CLOSED, outcomes.POOL_TERMINATED, cancel=cancel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        await self.close(cancel=error is not None)

    def supersede(self, key: Hashable) -> None:
        """End the tasks that have this `supersedes` key, without submitting another."""
        self._engine.supersede(validate_key("key", key))

    def stats(self) -> Stats:
        """Return the current counts of queued tasks, workers and outcomes, and recent durations."""
        return self._engine.scheduler.get_stats()

    def share[T](self, value: T) -> Shared[T]:
        """Return a handle to a copy of `value`, which is sent to each worker once."""
        return share_value(self._engine, value)

    def lane(
        self,
        name: str,
        *,
        max_queued: int | None = None,
        overload: Literal["reject", "drop-oldest", "sample"] = "reject",
        rate: float | None = None,
        max_running: int | None = None,
        **options: Unpack[TaskOptions],
    ) -> View:
        """Return a view whose tasks have their own queue limit, and start at most `rate` times a second."""
        lane = create_lane(self._engine.scheduler.limits, name, max_queued, overload, rate, max_running)
        return View(self._engine, Options.parse({**self._options.values, **options}, lane), self)

    async def actor[**P](self, cls: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> Actor:
        """Create `cls(*args, **kwargs)` in a dedicated worker."""
        validate_callable("The actor's class", cls)
        return await create_actor(self, self._engine, self._options, cls, args, kwargs)

    async def console(self, files: Files | None = None, **options: Unpack[TaskOptions]) -> Console:
        """Start an interpreter for source code in a dedicated worker, with `files` in its directory."""
        run_options = merge_console_options(get_default_console_options(self._options), options)
        job = ConsoleJob(self._engine, files)
        await job.wait_until_started()
        console = Console(job, run_options, self)
        register_finalizer(console, job.engine.close_workers, outcomes.CONSOLE_CLOSED)
        return console


_default_pool: Pool | None = None


@overload
def to_worker[**P, T](
    fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[Any, Any, T]: ...
@overload
def to_worker[**P, T](fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]: ...
@markcoroutinefunction
def to_worker(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run `fn(*args, **kwargs)` in a Web Worker and return its result, like `asyncio.to_thread`."""
    global _default_pool  # noqa: PLW0603
    if _default_pool is None:
        _default_pool = Pool()
    return _default_pool.run(fn, *args, **kwargs)
