"""A joblib backend that runs on Web Workers. Importing this module registers it as `"offmain"`."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import joblib.parallel
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

import offmain

from ._adapters.browser import cpu_count
from ._adapters.chunks import run_call, run_calls
from ._adapters.condition import Condition
from ._adapters.errors import convert_to_remote_error
from ._adapters.reusable_pool import get_reusable_pool

__all__ = ["OffmainBackend", "gather"]

_AWAITABLE_FORM = "`await offmain.joblib.gather(delayed(f)(x) for x in items)`"


def _get_worker_count(n_jobs: int) -> int:
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use a positive count, or -1 for all cores.")
    # joblib runs a single job in the calling thread, which a negative `n_jobs` does not ask for.
    return n_jobs if n_jobs > 0 else max(2, cpu_count() + 1 + n_jobs)


class _BatchMonitor:
    """Reports finished batches to joblib, and replaces `time` in `joblib.parallel`.

    joblib polls for results with `time.sleep(0.01)`, which adds latency, and which never yields to the event
    loop where the stack cannot suspend.
    """

    def __init__(self) -> None:
        self._changed = Condition()
        self._report_count = 0
        self._pending_reports: list[tuple[Any, Callable[[], object]]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)

    def sleep(self, seconds: float) -> None:
        report_count = self._report_count
        self._run_reports()
        self._changed.wait_for(lambda: self._report_count != report_count, seconds, _AWAITABLE_FORM)

    def add_report(self, parallel: Any, report: Callable[[], object]) -> None:
        self._pending_reports.append((parallel, report))
        self._run_reports()

    def _run_reports(self) -> None:
        """A report reads the input of its `Parallel`, which may be suspended in an earlier read.

        joblib excludes that with a lock, but the lock is reentrant and every stack here is one thread.
        """
        reports = self._pending_reports
        while entry := next((entry for entry in reports if not entry[0]._lock._is_owned()), None):
            reports.remove(entry)
            entry[1]()
            self._report_count += 1
            self._changed.notify_all()


_monitor = _BatchMonitor()


class OffmainBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Runs joblib's batches in a pool that later calls reuse. In a task it runs them in that worker."""

    supports_retrieve_callback = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._tasks = set[offmain.Future[list[Any]]]()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        worker_count = _get_worker_count(1 if n_jobs is None else n_jobs)
        return 1 if offmain.in_worker() else worker_count

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_options: object) -> int:
        self.parallel = parallel
        self._worker_count = self.effective_n_jobs(n_jobs)
        return self._worker_count

    def submit(self, func: Any, callback: Callable[[Any], object]) -> offmain.Future[list[Any]]:
        # Sending only the calls spares each worker the import of joblib.
        task = get_reusable_pool(self._worker_count).submit(run_calls, func.items)
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._on_task_done(task, callback))
        return task

    def retrieve_result_callback(self, task: offmain.Future[list[Any]]) -> list[Any]:
        if (error := task.exception()) is not None:
            raise convert_to_remote_error(error)  # joblib discards the exception's traceback.
        return task.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def _on_task_done(self, task: offmain.Future[list[Any]], callback: Callable[[Any], object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # joblib ignores every error after the first, and asyncio would log those.
            _monitor.add_report(self.parallel, partial(callback, task))


async def gather(calls: Iterable[Any], n_jobs: int = -1) -> list[Any]:
    """The awaitable form of `Parallel(n_jobs)(calls)`, for `calls` that were made with `joblib.delayed`."""
    worker_count = _get_worker_count(n_jobs)
    if offmain.in_worker():
        return run_calls(calls)
    return await get_reusable_pool(worker_count).map(run_call, calls)


cast("Any", joblib.parallel).time = _monitor
joblib.register_parallel_backend("offmain", OffmainBackend)
