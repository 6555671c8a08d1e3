"""Tracks each assignment of a task to a worker, from its start until the task is released or requeued."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from offmain._error_message import ApiName, ErrorMessage

from .admission import AdmissionController
from .commands import CancelTask, Command, NotifyRelease, SendTasks
from .metrics import MetricsCollector
from .model import BACKGROUND, Task, Worker
from .outcomes import Outcome, Release
from .ready_queue import ReadyQueue
from .timeouts import TimeoutManager
from .timers import TimerQueue
from .transitions import ASSIGN, RELEASE, SUSPEND
from .worker_manager import WorkerManager

KILL_RECHECK_INTERVAL = 1.0
"""Seconds between attempts to kill a worker on which another task is running."""


@dataclass(slots=True)
class AssignmentTracker:
    _admission: AdmissionController
    _queue: ReadyQueue
    _manager: WorkerManager
    _timers: TimerQueue
    _timeouts: TimeoutManager
    _metrics: MetricsCollector
    _commands: deque[Command]
    _end_task: Callable[[Task, Outcome, float, object], None]
    _handle_worker_lost: Callable[[Worker, str, float], None]
    _last_assignment_id: int = 0

    def assign(self, worker: Worker, batch: list[Task], now: float, extends_batch: bool) -> None:
        worker_tasks, assignment_id, running_count = worker.tasks, self._last_assignment_id, 0
        for other_worker in self._manager.workers:
            running_count += len(other_worker.tasks)
        if not extends_batch:
            task = batch[0]
            worker.runs_concurrently = worker.credits > 1 and task.profile.is_async
            worker.has_run_task = True
            worker.batch_timed_out = False
            worker.first_batch_assignment_id = assignment_id + 1
            if task is batch[-1]:
                worker.effect_assignment_id = assignment_id + 1
            if task.priority_level == BACKGROUND and not (worker.is_reserved or worker.is_restricted):
                worker.runs_background = True
        worker.remaining_task_count -= len(batch)
        start = (now, self._queue.size, running_count)
        for task in batch:
            task.state = ASSIGN[task.state]
            task.assignment_id = assignment_id = assignment_id + 1
            worker_tasks[assignment_id] = task
            task.worker = worker
            if task.first_start is None:
                task.first_start = start
            task.attempt_count += 1
        self._last_assignment_id = assignment_id
        self._commands.append(SendTasks(worker, batch, extends_batch))
        if not task.is_batchable:
            self._start_unbatched_task(task, worker, now)

    def cancel(self, task: Task, now: float) -> None:
        """Remove a task that has its outcome from the queue, or ask its worker to stop it."""
        if task.affinity_worker is not None:
            self._manager.update_restrictions()
        if task.worker is not None:
            self._commands.append(CancelTask(task.worker, task))
            self._start_kill_timer(task, task.worker, now)
            return
        self._queue.remove(task, now)
        self._admission.release_quotas([task])
        if task.affinity_worker is None:
            self._unassign(task, now, "stopped" if task.attempt_count else "not-started")
        else:  # The generator's cleanup runs as a separate assignment.
            self._queue.add(task, now)

    def watch_release(self, task: Task) -> None:
        """Request a `NotifyRelease` command for when `task` is released."""
        task.is_release_awaited = True
        task.disable_fast_path()

    def evict_tasks(self, worker: Worker, outcome: Outcome, now: float) -> None:
        """Retry each task of a terminated worker, or end it with `outcome`."""
        for task in {**dict.fromkeys(worker.tasks.values()), **worker.streams}:
            self._queue.remove(task, now)
            if task.outcome is not None or not self._retry(task, now):
                self._unassign(task, now, "killed")
                self._end_task(task, outcome, now, None)

    # Reports from workers. `duration` is the time that the task ran during this assignment.

    def handle_finished(
        self, task: Task, outcome: Outcome, reply: object, duration: float, now: float, is_retryable: bool
    ) -> None:
        """The task returned or raised. Its listener receives `reply`."""
        task.duration += duration
        if not task.is_batchable or task.deadline <= now:
            self._timeouts.check_finished_task(task, now)
        if task.outcome is not None:
            self._metrics.stale_response_count += 1
            self._unassign(task, now, "finished")
        elif not (is_retryable and self._retry(task, now)):
            self._metrics.samples[task.priority_level].append(
                (task.submit_time, task.first_start, task.duration)
            )
            self._unassign(task, now, "finished")
            self._end_task(task, outcome, now, reply)

    def handle_stopped(self, task: Task, duration: float, now: float) -> None:
        """The task was cancelled, or it paused at a saved state and must run again."""
        task.duration += duration
        if task.outcome is None:
            self._unassign(task, now, None)
            self._queue.add(task, now)
        else:
            self._unassign(task, now, "stopped" if task.attempt_count else "not-started")

    def handle_not_started(self, task: Task, now: float) -> None:
        """The worker did not start the task, so this assignment is not an attempt."""
        task.attempt_count -= 1
        if not task.attempt_count:
            task.first_start = None
        self.handle_stopped(task, 0.0, now)

    def handle_batch_timeout(self, worker: Worker, last_assignment_id: int, now: float) -> None:
        """The worker ignores the tasks that extended its batch after `last_assignment_id`."""
        if last_assignment_id >= worker.first_batch_assignment_id:
            worker.batch_timed_out = True
            for task in [task for task in worker.tasks.values() if task.assignment_id > last_assignment_id]:
                self.handle_not_started(task, now)

    def handle_effect(self, worker: Worker, assignment_id: int) -> None:
        """A task in a batch is about to have an effect outside its worker."""
        worker.effect_assignment_id = assignment_id

    def disable_effect_tracking(self, worker: Worker) -> None:
        """The worker cannot detect effects, so no task that it may have started runs again."""
        worker.reports_effects = False

    def handle_yield(self, stream: Task, now: float) -> None:
        stream.has_yielded = True
        if stream.run_timer is not None:
            self._timeouts.restart_run_timer(stream, now)

    def handle_suspended(self, stream: Task, duration: float, now: float) -> None:
        """The stream finished a step. Its worker is free, and holds the generator."""
        stream.state = SUSPEND[stream.state]
        stream.duration += duration
        if (worker := stream.worker) is not None:
            stream.affinity_worker = worker
            worker.streams[stream] = None
            self._manager.update_restrictions()
        self._unassign(stream, now, None)
        if stream.outcome is not None:
            self.cancel(stream, now)

    def _start_unbatched_task(self, task: Task, worker: Worker, now: float) -> None:
        task.attempt_count -= task.affinity_worker is not None  # A stream's next step is not a new attempt.
        if task.parent is not None:
            task.parent.first_start = task.parent.first_start or task.first_start
        if task.outcome is not None:
            self._start_kill_timer(task, worker, now)
        else:
            for caller in task.subscribers or [task]:
                self._timeouts.restart_run_timer(caller, now)

    def _start_kill_timer(self, task: Task, worker: Worker, now: float) -> None:
        worker.cancelling_count += 1
        task.disable_fast_path()
        if (timeout := task.policy.kill_after) is not None:
            task.kill_timer = self._timers.start_watchdog(now, timeout, self._kill_worker, task)

    def _kill_worker(self, task: Task, now: float) -> None:
        if (worker := task.worker) is None:
            return
        if worker.reports_effects and not worker.runs_concurrently:
            running_task = worker.tasks.get(worker.effect_assignment_id)
            if running_task is not None and running_task.outcome is None:
                # `task` has not started, and `running_task` was not cancelled and cannot run again.
                task.kill_timer = self._timers.start_watchdog(
                    now, KILL_RECHECK_INTERVAL, self._kill_worker, task
                )
                return
            for other_task in [other for other in worker.tasks.values() if other.outcome is None]:
                other_task.disable_batching()  # Any of them may be the one that blocks the worker.
                self.handle_not_started(other_task, now)
        reason = ErrorMessage(
            t"{task.profile.name} ignored a cancellation for {task.policy.kill_after:g} s "
            t"({ApiName('kill_after')})."
        )
        self._handle_worker_lost(worker, reason, now)

    def _unassign(self, task: Task, now: float, release: Release | None) -> None:
        """End the task's assignment, if it has one. With `release`, the task never runs again."""
        if (worker := task.worker) is not None:
            del worker.tasks[task.assignment_id]
            task.worker = None
            if not task.uses_fast_path:
                if task.outcome is not None or not task.is_batchable:
                    self._clear_assignment_timers(task, worker)
                if (lane := task.policy.lane) is not None:
                    lane.running_count -= 1
                    if not task.policy.is_batchable:  # Otherwise the lane has no limit that could block it.
                        self._queue.update_blocking(now)
        if release is not None:
            task.state, task.release, task.payload = RELEASE[task.state], release, None
            if not task.uses_fast_path:
                if not task.is_batchable:
                    self._clear_affinity(task)
                if task.is_release_awaited:
                    self._commands.append(NotifyRelease(task))

    def _clear_assignment_timers(self, task: Task, worker: Worker) -> None:
        if task.outcome is not None:
            worker.cancelling_count -= 1
            self._timers.cancel(task.kill_timer)
            task.kill_timer = None
        if not task.is_batchable:
            for caller in task.subscribers or [task]:
                self._timeouts.cancel_run_timer(caller)

    def _clear_affinity(self, task: Task) -> None:
        if task.affinity_worker is not None:
            del task.affinity_worker.streams[task]
            task.affinity_worker = None
            self._manager.update_restrictions()

    def _retry(self, task: Task, now: float) -> bool:
        """Requeue `task` if it has a retry left and has yielded nothing. Return whether it was requeued."""
        if task.has_yielded or task.retry_count >= task.policy.retries:
            return False
        task.retry_count += 1
        self._unassign(task, now, None)
        self._clear_affinity(task)
        self._queue.add(task, now)
        return True
