"""Monitoring of the page and of pools. Provisional: these names may change in any release."""

from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any

from offmain._debug.panel import Activity, Panel
from offmain._debug.vitals import Vitals, format_duration
from offmain._platform import timeline
from offmain._platform.ffi import has_document
from offmain._runtime.callback_queue import callback_queue
from offmain._scheduler import PRIORITIES, TaskMetric, Worker

from ._api.pool import Pool
from ._runtime.engine import Engine

__all__ = ["Vitals", "panel", "trace", "vitals"]

_TRACE_COLORS = {"completed": "primary", "cancelled": "secondary-light", "superseded": "secondary-light"}


def vitals() -> Vitals:
    """Start measuring long frames and interaction latency. Close the result, or use it in `with`."""
    return Vitals()


def panel(pool: Pool) -> Any:
    """Return a live DOM element with the pool's queue depth, its waits, and a timeline for each worker."""
    engine = _get_engine(pool)
    if not has_document():
        raise RuntimeError("panel() needs a document, and a worker has none. Use pool.stats().")
    return Panel(_PoolSource(engine)).element


def trace(pool: Pool) -> ExitStack:
    """Write the pool's tasks to the DevTools timeline, until the result is closed or its `with` ends."""
    observers, tracing = _get_engine(pool).metric_observers, ExitStack()
    observers.append(_write_span)
    # The removal is queued after the pending metrics of tasks that have already ended.
    tracing.callback(callback_queue.defer, observers.remove, _write_span)
    return tracing


def _get_engine(pool: Pool) -> Engine:
    if not isinstance(pool, Pool):
        raise TypeError(f"pool must be an offmain.Pool, not {type(pool).__name__}.")
    return pool._engine


def _write_span(metric: TaskMetric) -> None:
    timeline.add_span(
        f"offmain: {metric.kind}",
        metric.end_to_end,
        trackGroup="offmain",
        track=metric.lane or metric.priority,
        color=_TRACE_COLORS.get(metric.status, "error"),
        properties=[
            ["status", metric.status],
            ["waited", format_duration(metric.queue_delay)],
            ["ran", format_duration(metric.worker_duration)],
            ["payload", f"{metric.payload_bytes:,} bytes"],
            ["attempts", str(metric.attempts)],
        ],
    )


class _PoolSource:
    """Samples a pool's state for the panel, which therefore adds no work per task."""

    def __init__(self, engine: Engine) -> None:
        self._scheduler = engine.scheduler
        self._idle_since: dict[Worker, float] = {}

    def is_closed(self) -> bool:
        return self._scheduler.is_closed

    def get_metrics(self) -> dict[str, str]:
        stats = self._scheduler.get_stats()
        waits = [level.wait.p95 for level in stats.priorities.values() if level.wait is not None]
        return {
            "queued": f"{stats.queued:,}",
            "running": f"{stats.running:,}",
            "wait, p95": format_duration(max(waits)) if waits else "\N{EN DASH}",
            "completed": f"{stats.outcomes['completed']:,}",
            "superseded": f"{stats.outcomes['superseded']:,}",
            "restarts": f"{stats.restarts:,}",
        }

    def get_activities(self) -> dict[Hashable, Activity]:
        stats, workers = self._scheduler.get_stats(), self._scheduler.workers
        is_paused = any(level.paused for level in stats.priorities.values())
        state = "paused" if is_paused else "waiting" if stats.queued else "idle"
        activities: dict[Hashable, Activity] = {
            "queue": Activity("queue", state, state if stats.queued else "empty")
        }
        activities |= {worker.generation: self._get_worker_activity(worker) for worker in workers}
        self._idle_since = {worker: worker.idle_since for worker in workers if worker.state == "idle"}
        return activities

    def _get_worker_activity(self, worker: Worker) -> Activity:
        name = f"{'reserved' if worker.is_reserved else 'worker'} {worker.generation}"
        if worker.state == "busy":
            task = next(iter(worker.tasks.values()))
            return Activity(name, PRIORITIES[task.priority_level], task.profile.name.rpartition(".")[2])
        ran_between_samples = self._idle_since.get(worker, worker.idle_since) != worker.idle_since
        return Activity(name, "brief" if ran_between_samples else worker.state, worker.state)
