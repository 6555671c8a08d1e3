"""The scheduler's events. It connects the parts, and implements the rules that involve several of them."""

from collections import deque
from collections.abc import Iterable, Sequence
from math import inf
from operator import attrgetter
from typing import Any, Literal

from . import outcomes
from .admission import AdmissionController
from .assignments import AssignmentTracker
from .commands import Command, PauseTask, ShutDown
from .dedupe import SharedTaskRegistry
from .metrics import MetricsCollector, Stats
from .model import DEFAULT_DEADLINE, USER_BLOCKING, Lane, Limits, Task, Worker
from .outcomes import Outcome, Status
from .placement import Placement
from .quota import QueueQuota
from .ready_queue import ReadyQueue
from .timeouts import TimeoutManager
from .timers import TimerQueue
from .transitions import OPEN
from .worker_manager import WorkerManager

type PublicState = Literal["queued", "paused", "running"] | Status

MAX_ENDINGS_PER_STEP = 500
"""Limits the work of one `advance`, so that a mass expiry or a close does not block the page."""
BURST_ADVANCE_INTERVAL = 256
"""During a burst of submissions, `advance` runs each time that this many more tasks are queued."""


class Scheduler:
    # An instance with this many attributes has a slow dictionary, so those that each task reads are slots.
    __slots__ = (
        "__dict__", "_admission", "_assignments", "_deferred_endings", "_manager", "_metrics",
        "_pending_tasks", "_placement", "_queue", "_quotas", "_tasks_to_cancel_on_hide", "_timeouts",
        "_timers", "commands", "ended_tasks", "handle_finished", "must_wait",
        "next_advance_time", "rejection", "update_idle_state",
    )  # fmt: skip

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.commands = deque[Command]()
        self.ended_tasks = deque[tuple[Task, Any]]()
        """Each task whose listener must be given its outcome, with the reply that goes with it."""
        self.rejection: Outcome | None = None
        """The outcome of new tasks, once the pool is closing."""
        self.is_closed = False
        self.next_advance_time = inf
        """When `advance` must be called again if no event comes first. `advance` sets it."""

        self._pending_tasks: dict[Task, None] = {}
        """The submitted tasks that have no outcome yet."""
        self._tasks_to_cancel_on_hide: dict[Task, None] = {}
        self._deferred_endings = deque[tuple[deque[Task], Outcome]]()
        self._is_page_hidden = False
        self._is_terminating = False

        commands = self.commands
        self._metrics = metrics = MetricsCollector()
        self._timers = timers = TimerQueue()
        self._queue = queue = ReadyQueue(is_fifo=limits.actor)
        self._manager = manager = WorkerManager(limits, timers, commands, self._fail_unschedulable_tasks)
        self._admission = admission = AdmissionController(limits, queue, commands, self.end_task)
        self._quotas = admission.quotas
        self._shared_tasks = SharedTaskRegistry(timers, commands)
        self._timeouts = timeouts = TimeoutManager(timers, self.end_task)
        self._assignments = assignments = AssignmentTracker(
            admission,
            queue,
            manager,
            timers,
            timeouts,
            metrics,
            commands,
            self.end_task,
            self.handle_worker_lost,
        )
        self._placement = Placement(limits, admission, queue, manager, assignments, timers)

        quota = QueueQuota[Task]("tasks that callbacks submit", limits.max_queued, limits.max_queued_bytes)
        self._nested_lane = Lane("nested", quota, is_nested=True)

        # The events and queries that one part handles alone. They are documented there.
        self.must_wait = admission.must_wait
        self.supersede = admission.supersede
        self.handle_serialized = admission.handle_serialized
        self.watch_release = assignments.watch_release
        self.handle_finished = assignments.handle_finished
        self.handle_stopped = assignments.handle_stopped
        self.handle_not_started = assignments.handle_not_started
        self.handle_batch_timeout = assignments.handle_batch_timeout
        self.handle_effect = assignments.handle_effect
        self.disable_effect_tracking = assignments.disable_effect_tracking
        self.handle_yield = assignments.handle_yield
        self.handle_suspended = assignments.handle_suspended
        self.request_workers = manager.request_workers
        self.request_reserved_workers = manager.request_reserved_workers
        self.has_ready_workers = manager.has_ready_workers
        self.handle_boot_progress = manager.handle_boot_progress
        self.handle_ready = manager.handle_ready
        self.handle_boot_failure = manager.handle_boot_failure
        self.update_idle_state = manager.update_idle_state
        self.set_blocked = manager.set_blocked
        self.handle_page_resume = timers.restart_watchdogs
        self.count_stale_response = metrics.count_stale_response
        self.count_message_error = metrics.count_message_error
        self.clear_completed_tasks = metrics.clear_completed_tasks

    # Queries

    @property
    def workers(self) -> list[Worker]:
        return self._manager.workers.copy()

    @property
    def general_worker_count(self) -> int:
        return self._manager.general_count

    def get_stats(self) -> Stats:
        return self._metrics.create_stats(self._queue, self._manager, self._admission.quotas)

    def get_public_state(self, task: Task) -> PublicState:
        """Return the value of `Future.state` for `task`."""
        if task.outcome is not None:
            return task.outcome.status
        task = task.shared_task or task
        is_paused = self._queue.is_paused and task.pauses_when_hidden
        if task.is_in_progress and not (task.is_map and is_paused):
            return "running"
        return "paused" if is_paused else "queued"

    def predict_worker(self, task: Task) -> Worker | None:
        """Return the worker that would probably start `task` at once, if it were submitted now."""
        if self._queue.size or self._queue.is_paused or self.rejection is not None:
            return None
        return self._placement.find_idle_worker(task)

    # Events from callers

    def advance(self, now: float) -> None:
        """Run expired timers, admit waiters, assign queued tasks and scale up."""
        queue, manager, timers, admission = self._queue, self._manager, self._timers, self._admission
        if self._deferred_endings or now >= timers.next_time:
            self._process_deferred_endings(now)
            timers.run_expired(now, MAX_ENDINGS_PER_STEP)
            if self._deferred_endings or now >= timers.next_time:
                self.next_advance_time = -inf
                return  # No task may start while one that should have ended is still queued.
        if admission.quotas_to_recheck:
            admission.admit_waiters(now)
        if queue.size:
            self._placement.assign_queued_tasks(now)
            while admission.quotas_to_recheck:
                admission.admit_waiters(now)
                self._placement.assign_queued_tasks(now)
        if self.rejection is not None and not self._pending_tasks:
            self._finish_closing(now)
        elif manager.needs_scaling or (queue.size and manager.general_count < manager.max_general_count):
            manager.scale_up(self._placement.get_demand(now), now)
        if queue.size or self._placement.timer_time < inf:
            self._placement.update_timer(now)
        self.next_advance_time = timers.next_time

    def submit(self, task: Task, now: float) -> bool:
        """Submit a new task. Return False if `advance` may be skipped, which it usually may in a burst."""
        task.submit_time = now
        task.effective_deadline = now + DEFAULT_DEADLINE
        uses_fast_path = task.uses_fast_path
        if (rejection := self.rejection if uses_fast_path else self._apply_options(task, now)) is not None:
            self.end_task(task, rejection, now)
            return True
        self._pending_tasks[task] = None
        if task.priority_level == USER_BLOCKING:
            self._manager.request_reserved_workers()
        if not uses_fast_path and (
            task.policy.supersedes is not None
            or (not task.is_batchable and (task.is_map or task.dedupe_key is not None))
        ):
            self._submit_linked_task(task, now)
            return True
        queue, lane = self._queue, task.policy.lane
        quota = self._quotas[task.priority_level] if lane is None else lane.quota
        has_capacity = task.size is not None and not quota.waiters and quota.has_capacity(task.size, 1)
        if not has_capacity and self._admission.admit(task, None, now) is None:
            return True
        if (
            not (queue.size or queue.is_paused or quota.waiters or self._deferred_endings)
            and now < self._timers.next_time
            and (lane is None or task.policy.is_batchable)  # The lane is not throttled.
            and (worker := self._placement.find_idle_worker(task)) is not None
        ):
            if lane is not None:
                lane.record_starts(1, now)
            self._assignments.assign(worker, [task], now, False)
            return not uses_fast_path or self._manager.needs_scaling
        quota.add(task)
        subqueue, manager = queue.add(task, now), self._manager
        # Queuing a task behind others makes no action possible, apart from these.
        return (
            len(subqueue.tasks) % BURST_ADVANCE_INTERVAL <= 2
            or manager.needs_scaling
            or (
                not uses_fast_path
                and (
                    len(self.ended_tasks) > 0
                    or self._timers.next_time < self.next_advance_time
                    or (subqueue.heap is not None and subqueue.peek() is task)
                )
            )
            or (
                manager.general_count < manager.max_general_count
                and not now < self._placement.timer_time < inf
            )
        )

    def submit_batch(self, leader: Task, tasks: Sequence[Task]) -> bool:
        """Queue new `tasks` behind `leader`, which was just submitted, if its admission applies to them all.

        `tasks` have equal policies. Return False, and change nothing, if each needs its own `submit`.
        """
        policy, quota = leader.policy, leader.quota
        if (
            not (tasks and leader.state == "queued" and leader.is_batchable and tasks[0].policy == policy)
            or (policy.timeout, policy.supersedes, policy.when_hidden) != (None, None, None)
            or not all(map(attrgetter("is_batchable"), tasks))
            or quota is None
            or not quota.add_batch(tasks)
        ):
            return False
        for task in tasks:
            task.submit_time, task.effective_deadline = leader.submit_time, leader.effective_deadline
        self._pending_tasks |= dict.fromkeys(tasks)
        self._queue.add_batch(leader, tasks)
        return True

    def mark_nested(self, task: Task) -> None:
        """Exempt a new task from the queue and lane limits, which the tasks that wait for it may fill."""
        task.move_to_lane(self._nested_lane)

    def reject_task(self, task: Task, outcome: Outcome, now: float) -> None:
        """End a new task with `outcome`, without submitting it."""
        task.submit_time = now
        self.end_task(task, outcome, now)

    def resume_stream(self, stream: Task, now: float) -> None:
        """Queue the next step of `stream`, if it is suspended."""
        if stream.state == "suspended":
            # With its original sort key, a long stream would precede all newer tasks.
            stream.effective_deadline = min(stream.deadline, now + DEFAULT_DEADLINE)
            self._queue.add(stream, now)

    def set_priority(self, task: Task, priority_level: int, now: float) -> None:
        if task.outcome is not None:
            return
        if priority_level == USER_BLOCKING:
            self._manager.request_reserved_workers()
        for affected_task in (task, *(task.chunks or ())):
            self._move_to_level(affected_task, priority_level, now)
        if task.shared_task is not None:
            self._update_shared_priority(task.shared_task, now)

    def end_task(self, task: Task, outcome: Outcome, now: float, reply: object = None) -> None:
        """Give `task` its outcome, unless it has one, and cancel it wherever it is."""
        if task.outcome is not None:
            return
        task.outcome, task.end_time = outcome, now
        if task.release is None:
            self._assignments.cancel(task, now)
        if task.uses_fast_path or self._end_with_options(task, outcome, reply, now):
            self._metrics.outcome_counts[outcome.status] += 1
        if task.listener is not None:
            self._pending_tasks.pop(task, None)
            self.ended_tasks.append((task, reply))

    def end_tasks(self, tasks: Iterable[Task], outcome: Outcome) -> None:
        """End `tasks` over the next calls of `advance`."""
        self._deferred_endings.append((deque(tasks), outcome))

    def mark_result_unreadable(self, task: Task) -> None:
        """Change the outcome of a completed task to `FAILED`, because its result could not be decoded."""
        self._metrics.outcome_counts["completed"] -= 1
        self._metrics.outcome_counts["failed"] += 1
        task.outcome = outcomes.FAILED

    def close(self, rejection: Outcome, now: float, *, cancel_with: Outcome | None = None) -> None:
        """Give new tasks `rejection`. Admitted ones finish, or end with the outcome `cancel_with`."""
        self.rejection = self.rejection or rejection
        self._update_pause(now)
        if cancel_with is None:
            self._shared_tasks.flush_all(now)
            self.end_tasks(
                [task for task in self._pending_tasks if task.needs_reader], outcomes.RESULTS_TRUNCATED
            )
        else:
            self._is_terminating = True
            self.end_tasks(self._pending_tasks, cancel_with)

    def restart(self, outcome: Outcome, now: float) -> None:
        """End all tasks with `outcome`, and replace each worker that has run a task."""
        for task in [*self._pending_tasks]:
            self.end_task(task, outcome, now)
        for worker in self.workers:
            if worker.has_run_task:
                self._manager.replace_worker(worker)
                self._assignments.evict_tasks(worker, outcome, now)

    # Events from the page and its workers

    def set_page_hidden(self, now: float, *, is_hidden: bool) -> None:
        self._is_page_hidden = is_hidden
        self._manager.set_page_hidden(now, is_hidden=is_hidden)
        self._update_pause(now)
        if is_hidden:
            self.end_tasks(self._tasks_to_cancel_on_hide, outcomes.PAGE_HIDDEN)

    def handle_worker_lost(self, worker: Worker, reason: str, now: float) -> None:
        """Replace a worker that was ready, and retry or fail its tasks."""
        outcome = outcomes.make_worker_lost(reason)
        if self.limits.actor and not self.limits.is_restartable:
            outcome = self.rejection = outcomes.make_actor_lost(reason)
            self.end_tasks(self._pending_tasks, outcome)
        self._manager.replace_worker(worker)
        self._assignments.evict_tasks(worker, outcome, now)

    # The rules behind those events

    def _apply_options(self, task: Task, now: float) -> Outcome | None:
        """Return the outcome of `task` if it must be rejected."""
        if not task.is_batchable and (parent := task.parent) is not None and parent.chunks is not None:
            task.priority_level = parent.priority_level
            task.effective_deadline = min(task.effective_deadline, parent.deadline)
            parent.chunks[task] = None
            if parent.policy.lane is self._nested_lane:
                self.mark_nested(task)
            return parent.outcome
        if (timeout := task.policy.timeout) is not None:
            self._timeouts.start_deadline_timer(task, timeout, now)
            if timeout < DEFAULT_DEADLINE and not self.limits.actor:
                task.effective_deadline = task.deadline
        if task.policy.when_hidden == "cancel":
            self._tasks_to_cancel_on_hide[task] = None
            if self._queue.is_paused:
                return outcomes.PAGE_HIDDEN
        return self.rejection

    def _submit_linked_task(self, task: Task, now: float) -> None:
        """Submit a map, or a task with a key. It subscribes first, so the shared task is not superseded."""
        key = task.policy.supersedes
        if task.is_map:
            task.state, task.chunks = OPEN[task.state], {}
        elif task.dedupe_key is None:
            self._admission.enqueue(task, key, now)
        elif (shared_task := self._shared_tasks.subscribe(task, now)).state == "new":
            self._admission.enqueue(shared_task, key, now)
        else:
            shared_task.effective_deadline = min(shared_task.effective_deadline, task.effective_deadline)
            if shared_task.state == "running":
                self._timeouts.restart_run_timer(task, now)
            self._move_to_level(shared_task, min(shared_task.priority_level, task.priority_level), now)
        if key is not None and task.outcome is None:
            self._admission.acquire_key(task, now)

    def _end_with_options(self, task: Task, outcome: Outcome, reply: object, now: float) -> bool:
        """End the timers and dependents of `task`. Return whether it counts in the statistics."""
        if task.deadline < inf:
            self._timeouts.cancel_deadline_timer(task)
        if self._tasks_to_cancel_on_hide:
            self._tasks_to_cancel_on_hide.pop(task, None)
        if task.is_batchable:
            return True
        self._timeouts.cancel_run_timer(task)
        if task.shared_task is not None:
            self._unsubscribe(task, task.shared_task, now)
        if task.subscribers is not None:
            for subscriber in self._shared_tasks.take_subscribers(task):
                self.end_task(subscriber, outcome, now, reply)
        for chunk in [*(task.chunks or ())]:
            self.end_task(chunk, outcomes.CANCELLED if outcome.status == "failed" else outcome, now)
        if task.parent is not None and task.parent.chunks:
            task.parent.chunks.pop(task, None)
        return task.subscribers is None and task.chunks is None

    def _unsubscribe(self, task: Task, shared_task: Task, now: float) -> None:
        if not (subscribers := shared_task.subscribers):
            return
        del subscribers[task]
        urgency = task.priority_level, task.pauses_when_hidden
        if not subscribers:
            self.end_task(shared_task, outcomes.CANCELLED, now)
        elif not any((other.priority_level, other.pauses_when_hidden) == urgency for other in subscribers):
            self._update_shared_priority(shared_task, now)

    def _update_shared_priority(self, shared_task: Task, now: float) -> None:
        """Give `shared_task` the priority of its most urgent subscriber."""
        subscribers = shared_task.subscribers or [shared_task]
        self._move_to_level(shared_task, min(subscriber.priority_level for subscriber in subscribers), now)

    def _move_to_level(self, task: Task, priority_level: int, now: float) -> None:
        age = self._queue.remove(task, now)
        task.priority_level = priority_level
        if task.state == "queued":
            self._queue.add(task, now, age)
        elif task.worker is not None and self._queue.is_paused and task.pauses_when_hidden:
            self.commands.append(PauseTask(task.worker, task))

    def _fail_unschedulable_tasks(self, outcome: Outcome) -> None:
        """No general worker can start, so fail every task that no reserved worker can run."""
        has_reserved = bool(self._manager.workers)
        self.end_tasks(
            [
                task
                for task in self._pending_tasks
                if task.priority_level != USER_BLOCKING or not has_reserved
            ],
            outcome,
        )

    def _update_pause(self, now: float) -> None:
        self._queue.is_paused = self._is_page_hidden and self.rejection is None
        self._queue.update_blocking(now)
        if self._queue.is_paused:
            self.commands += (
                PauseTask(worker, task)
                for worker in self._manager.workers
                for task in worker.tasks.values()
                if task.pauses_when_hidden and task.outcome is None
            )

    def _process_deferred_endings(self, now: float) -> None:
        remaining_count = MAX_ENDINGS_PER_STEP
        while self._deferred_endings and remaining_count:
            tasks, outcome = self._deferred_endings[0]
            while tasks and remaining_count:
                self.end_task(tasks.popleft(), outcome, now)
                remaining_count -= 1
            if not tasks:
                self._deferred_endings.popleft()

    def _finish_closing(self, now: float) -> None:
        """Terminate the workers, once each cancelled task has stopped or has had its `kill_after`."""
        workers = self._manager.workers
        assigned_tasks = [task for worker in workers for task in (*worker.tasks.values(), *worker.streams)]
        if self.is_closed or any(
            task.policy.kill_after is not None or not self._is_terminating for task in assigned_tasks
        ):
            return
        for worker in workers:
            self._assignments.evict_tasks(worker, outcomes.POOL_TERMINATED, now)
        self._manager.terminate_all_workers()
        self.is_closed = True
        self.commands.append(ShutDown())
