"""Selects the worker for each queued task, and computes the demand for more workers."""

from math import inf

from .admission import AdmissionController
from .assignments import AssignmentTracker
from .model import BACKGROUND, NORMAL, USER_BLOCKING, Limits, Task, Worker
from .ready_queue import ReadyQueue
from .subqueue import FifoSubqueue
from .timers import Timer, TimerQueue
from .worker_manager import WorkerManager

MIN_BATCH_EXTENSION = 32
"""A busy worker is sent no message with fewer tasks than this."""
SCALE_UP_DELAY = 0.025
"""A backlog that clears within this many seconds starts no worker."""
SCALE_UP_DELAY_WHILE_CANCELLING = 0.25
"""A worker that is cancelling is usually free before a new one would be, and has the shared values."""
NO_PRIORITY_LEVEL = -1
"""A maximum priority level that excludes every task."""
TIME_EPSILON = 1e-6
"""Absorbs rounding errors in sums of times."""


class Placement:
    def __init__(
        self,
        limits: Limits,
        admission: AdmissionController,
        queue: ReadyQueue,
        manager: WorkerManager,
        assignments: AssignmentTracker,
        timers: TimerQueue,
    ) -> None:
        self._admission = admission
        self._queue = queue
        self._manager = manager
        self._assignments = assignments
        self._timers = timers
        self._max_background_workers = max(1, limits.workers - 1)
        self._timer: Timer | None = None
        self.timer_time = inf

    def find_idle_worker(self, task: Task) -> Worker | None:
        """Return the first idle worker that may run `task`."""
        for worker in self._manager.workers:
            if worker.credits and not worker.tasks and task.priority_level <= self._get_max_level(worker):
                return worker
        return None

    def assign_queued_tasks(self, now: float) -> None:
        """Assign every task that can start: to idle workers, then to concurrent ones, then to batches."""
        subqueues, concurrent_workers = self._queue.subqueues, []
        for worker in self._manager.workers:
            if subqueues and worker.credits and not worker.tasks:
                self._assign_batch(worker, now)
            if worker.runs_concurrently:
                concurrent_workers.append(worker)
        while concurrent_workers and subqueues:
            concurrent_workers = [
                worker
                for worker in concurrent_workers
                if self._has_credit(worker) and self._assign_batch(worker, now)
            ]
        if self._queue.size >= MIN_BATCH_EXTENSION:
            for worker in self._manager.workers:
                self._extend_batch(worker, now)

    def get_demand(self, now: float) -> int:
        """Return how many additional general workers would have a task to run."""
        demand = 0
        for subqueue in self._queue.subqueues.values():
            if subqueue.blocked_since is None and subqueue.affinity_worker is None:
                if not self._manager.general_count:
                    return 1
                if self._get_scale_up_delay(subqueue, now) <= 0:
                    demand += self._count_runnable_tasks(subqueue)
        return demand

    def update_timer(self, now: float) -> None:
        """Schedule a wakeup for when a lane's `rate` allows a start, or a scale-up delay ends."""
        time = inf
        can_scale_up = self._manager.general_count < self._manager.max_general_count
        for subqueue in self._queue.subqueues.values():
            if subqueue.lane is not None and now < subqueue.lane.next_start_time < time:
                time = subqueue.lane.next_start_time
            elif (
                can_scale_up
                and subqueue.blocked_since is None
                and (delay := self._get_scale_up_delay(subqueue, now)) > 0
            ):
                time = min(time, now + delay + TIME_EPSILON)
        if time < self.timer_time - TIME_EPSILON or (time == inf and self._timer is not None):
            self._timers.cancel(self._timer)
            self._timer = None if time == inf else self._timers.call_at(time, self._handle_timer, None)
            self.timer_time = time

    def _handle_timer(self, _: None, now: float) -> None:
        self._timer, self.timer_time = None, inf
        self._queue.update_blocking(now)

    def _get_scale_up_delay(self, subqueue: FifoSubqueue, now: float) -> float:
        """Return how much longer `subqueue` must wait before it counts as demand."""
        workers = self._manager.workers
        is_replacement = len(subqueue.tasks) == 1 and any(worker.cancelling_count for worker in workers)
        delay = SCALE_UP_DELAY_WHILE_CANCELLING if is_replacement else SCALE_UP_DELAY
        return delay - subqueue.get_wait_duration(now)

    def _count_runnable_tasks(self, subqueue: FifoSubqueue) -> int:
        task_count, lane = len(subqueue.tasks), subqueue.lane
        if subqueue.priority_level == BACKGROUND:
            task_count = min(task_count, self._max_background_workers - self._count_background_workers())
        if lane is not None and lane.rate:
            task_count = min(task_count, 1)
        if lane is not None and lane.max_running:
            task_count = min(task_count, lane.max_running - lane.running_count)
        return task_count

    def _count_background_workers(self) -> int:
        return sum(worker.runs_background for worker in self._manager.workers)

    def _has_credit(self, worker: Worker) -> bool:
        is_exhausted = worker.exceeds_limit or worker.remaining_task_count <= 0
        is_draining = worker.cancelling_count or (is_exhausted and not worker.streams)
        return len(worker.tasks) < worker.credits and not (is_draining or worker.is_blocked)

    def _get_max_level(self, worker: Worker) -> int:
        """Return the least urgent priority level that `worker` may run."""
        if worker.is_reserved:
            return USER_BLOCKING
        if worker.is_restricted:
            return NO_PRIORITY_LEVEL
        if worker.runs_background or self._manager.general_count <= self._max_background_workers:
            return BACKGROUND
        return BACKGROUND if self._count_background_workers() < self._max_background_workers else NORMAL

    def _assign_batch(self, worker: Worker, now: float) -> bool:
        """Assign the next task to `worker`, with the following ones that can share its message."""
        subqueue = self._queue.select_subqueue(worker, self._get_max_level(worker), now)
        if subqueue is None:
            return False
        task, max_count = subqueue.peek(), 1
        if worker.credits == 1 or not task.profile.is_async:
            if worker.tasks:
                return False
            if len(subqueue.tasks) > 1 and task.is_batchable and subqueue.priority_level != USER_BLOCKING:
                tasks_per_worker = -(-len(subqueue.tasks) // self._manager.general_count)
                max_count = int(
                    min(task.profile.get_batch_size(), tasks_per_worker, max(1, worker.remaining_task_count))
                )
        self._assignments.assign(worker, self._take_batch(subqueue, max_count, now), now, False)
        return True

    def _extend_batch(self, worker: Worker, now: float) -> None:
        """Extend a running batch of short tasks, so that the worker does not wait for the page."""
        is_draining = worker.batch_timed_out or worker.cancelling_count or worker.exceeds_limit
        if not worker.tasks or is_draining or worker.is_reserved:
            return
        last_task = next(reversed(worker.tasks.values()))
        profile, priority_level = last_task.profile, last_task.priority_level
        if not last_task.is_batchable or worker.runs_concurrently or priority_level == USER_BLOCKING:
            return
        subqueue = self._queue.select_subqueue(worker, self._get_max_level(worker), now)
        if subqueue is None or subqueue.priority_level != priority_level:
            return
        task = subqueue.peek()
        if task.is_batchable and task.profile.is_async is profile.is_async:
            batch_size = min(profile.get_batch_size(), task.profile.get_batch_size())
            tasks_per_worker = len(subqueue.tasks) // self._manager.general_count
            max_count = min(2 * batch_size - len(worker.tasks), batch_size, tasks_per_worker)
            if MIN_BATCH_EXTENSION <= max_count <= worker.remaining_task_count:
                self._assignments.assign(worker, self._take_batch(subqueue, max_count, now), now, True)

    def _take_batch(self, subqueue: FifoSubqueue, max_count: int, now: float) -> list[Task]:
        batch = self._queue.take_batch(subqueue, max_count)
        self._admission.release_quotas(batch)
        if subqueue.lane is not None:
            subqueue.lane.record_starts(len(batch), now)
            self._queue.update_blocking(now)
        return batch
