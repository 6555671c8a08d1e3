"""Counters and samples about tasks, in bounded memory."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import get_args

from offmain._priority import PRIORITIES, Priority

from .model import StartRecord, Task, WorkerState
from .outcomes import Status
from .quota import QueueQuota
from .ready_queue import ReadyQueue
from .worker_manager import WorkerManager

MAX_SAMPLE_COUNT = 1024


@dataclass(frozen=True, slots=True)
class TaskMetric:
    """The measurements of one task that has ended. Times are in seconds."""

    task_id: int
    kind: str
    priority: Priority
    lane: str | None
    status: Status
    queue_delay: float
    worker_duration: float
    end_to_end: float
    payload_bytes: int
    queued_at_dispatch: int
    running_at_dispatch: int
    attempts: int


def create_task_metric(task: Task) -> TaskMetric | None:
    """Return `None` if `task` has not ended."""
    if task.outcome is None:
        return None
    executed_task, status = task.shared_task or task, task.outcome.status
    start_time, queued_count, running_count = executed_task.first_start or (task.end_time, 0, 0)
    duration = executed_task.duration if executed_task.outcome is task.outcome else 0.0
    if not duration and status not in {"completed", "failed"}:
        duration = max(
            0.0, task.end_time - start_time
        )  # The worker has not reported, so use the page's clock.
    return TaskMetric(
        task_id=task.id,
        kind=task.profile.name,
        priority=PRIORITIES[task.priority_level],
        lane=None if task.policy.lane is None else task.policy.lane.name,
        status=status,
        queue_delay=max(0.0, min(start_time, task.end_time) - task.submit_time),
        worker_duration=duration,
        end_to_end=task.end_time - task.submit_time,
        payload_bytes=task.size or 0,
        queued_at_dispatch=queued_count,
        running_at_dispatch=running_count,
        attempts=executed_task.attempt_count,
    )


@dataclass(frozen=True, slots=True)
class Percentiles:
    """Durations in seconds, over the most recent tasks."""

    count: int
    p50: float
    p95: float
    p99: float


def _compute_percentiles(samples: Iterable[float]) -> Percentiles | None:
    if not (values := sorted(samples)):
        return None
    return Percentiles(len(values), *(values[ceil(len(values) * rank) - 1] for rank in (0.5, 0.95, 0.99)))


@dataclass(frozen=True, slots=True)
class PriorityStats:
    queued: int
    paused: int
    wait: Percentiles | None
    run: Percentiles | None


@dataclass(frozen=True, slots=True)
class Stats:
    """A pool's counters at one moment."""

    queued: int
    queued_bytes: int
    running: int
    workers: Mapping[WorkerState, int]
    priorities: Mapping[Priority, PriorityStats]
    outcomes: Mapping[Status, int]
    stale_responses: int
    message_errors: int
    restarts: int


class MetricsCollector:
    def __init__(self) -> None:
        self.outcome_counts = dict.fromkeys(get_args(Status.__value__), 0)
        self.samples = [
            deque[tuple[float, StartRecord | None, float]](maxlen=MAX_SAMPLE_COUNT) for _ in PRIORITIES
        ]
        """For each priority level: the submit time, first start and duration of recently finished tasks."""
        self.stale_response_count = 0
        self.message_error_count = 0

    def count_stale_response(self) -> None:
        self.stale_response_count += 1

    def count_message_error(self) -> None:
        self.message_error_count += 1

    def clear_completed_tasks(self) -> None:
        """Remove the tasks that have completed so far from the statistics."""
        self.outcome_counts["completed"] = 0
        for samples in self.samples:
            samples.clear()

    def create_stats(
        self, queue: ReadyQueue, manager: WorkerManager, quotas: Iterable[QueueQuota[Task]]
    ) -> Stats:
        lane_quotas = [
            subqueue.lane.quota for subqueue in queue.subqueues.values() if subqueue.lane is not None
        ]
        worker_counts: dict[WorkerState, int] = dict.fromkeys(get_args(WorkerState.__value__), 0)
        for worker in manager.workers:
            worker_counts[worker.state] += 1
        return Stats(
            queued=queue.size,
            queued_bytes=sum(quota.byte_count for quota in {*quotas, *lane_quotas}),
            running=sum(len(worker.tasks) for worker in manager.workers),
            workers=worker_counts,
            priorities={
                name: self._create_priority_stats(queue, level) for level, name in enumerate(PRIORITIES)
            },
            outcomes=Counter({status: count for status, count in self.outcome_counts.items() if count}),
            stale_responses=self.stale_response_count,
            message_errors=self.message_error_count,
            restarts=manager.restart_count,
        )

    def _create_priority_stats(self, queue: ReadyQueue, level: int) -> PriorityStats:
        subqueues = [subqueue for subqueue in queue.subqueues.values() if subqueue.priority_level == level]
        samples = self.samples[level]
        return PriorityStats(
            queued=sum(len(subqueue.tasks) for subqueue in subqueues),
            paused=sum(
                len(subqueue.tasks)
                for subqueue in subqueues
                if queue.is_paused and subqueue.pauses_when_hidden
            ),
            wait=_compute_percentiles(start[0] - submit_time for submit_time, start, _ in samples if start),
            run=_compute_percentiles(duration for _, _, duration in samples),
        )
