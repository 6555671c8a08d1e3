"""The life cycle of workers: scaling up, boot retries with backoff, replacement and idle removal."""

from collections import deque
from collections.abc import Callable
from itertools import count
from math import inf

from offmain._error_message import ApiName, ErrorMessage

from .commands import Command, NotifyBootFailure, StartWorker, TerminateWorker
from .model import Limits, Worker
from .outcomes import Outcome, make_boot_failure
from .timers import Timer, TimerQueue

MAX_BOOT_ATTEMPTS = 3
INITIAL_BACKOFF = 0.1
MAX_BACKOFF = 30.0
MAX_DEDICATED_WORKERS = 4
"""How many workers may serve only their suspended streams, in addition to `Limits.workers`."""


class WorkerManager:
    def __init__(
        self,
        limits: Limits,
        timers: TimerQueue,
        commands: deque[Command],
        on_no_general_worker: Callable[[Outcome], None],
    ) -> None:
        """`on_no_general_worker` is called when the last boot attempt fails and no general worker exists."""
        self._limits = limits
        self._timers = timers
        self._commands = commands
        self._on_no_general_worker = on_no_general_worker
        self._generations = count(1)
        self._target_count = 1
        self._needs_reserved = False
        self._boot_failure_count = 0
        self._backoff_timer: Timer | None = None
        self._idle_timer: Timer | None = None
        self._is_page_hidden = False
        self.workers: list[Worker] = []
        """Reserved workers, then the others from the oldest. Tasks go to the first, so the last can idle."""
        self.general_count = 0
        self.max_general_count = limits.workers
        self.restart_count = 0
        self.needs_scaling = True

    def request_workers(self, general_count: int) -> None:
        self._target_count = max(self._target_count, general_count)
        self.needs_scaling = True

    def request_reserved_workers(self) -> None:
        if not self._needs_reserved:
            self._needs_reserved = self.needs_scaling = True

    def has_ready_workers(self, general_count: int) -> bool:
        """Return True if at least `general_count` general workers exist, and only restricted ones boot."""
        return self.general_count >= general_count and all(
            worker.credits or worker.is_restricted for worker in self.workers
        )

    def scale_up(self, demand: int, now: float) -> None:
        """Start the requested workers, and enough for `demand` waiting tasks, within the limits."""
        self.needs_scaling = False
        ready_count = self._count_ready_general_workers()
        if self._backoff_timer is not None or (
            self._boot_failure_count >= MAX_BOOT_ATTEMPTS and not ready_count
        ):
            return
        booting_count = self.general_count - ready_count
        missing_count = max(self._target_count - self.general_count, demand - booting_count)
        for _ in range(min(missing_count, self.max_general_count - self.general_count)):
            self._start_worker(now, is_reserved=False)
        if self._needs_reserved:
            for _ in range(self._limits.reserved - (len(self.workers) - self.general_count)):
                self._start_worker(now, is_reserved=True)

    def update_restrictions(self) -> None:
        """Dedicate each worker that has a suspended stream to it, since another task could crash the worker.

        After a failed boot no worker is dedicated, because the stream's reader may be awaiting a task.
        An actor's only worker is never dedicated.
        """
        max_dedicated_count = 0 if self._boot_failure_count or self._limits.actor else MAX_DEDICATED_WORKERS
        dedicated_count = shared_count = blocked_count = 0
        for worker in self.workers:
            if worker.is_reserved:
                continue
            has_stream = any(stream.outcome is None for stream in worker.streams)
            if has_stream and dedicated_count < max_dedicated_count:
                dedicated_count += 1
                worker.is_restricted = True
            else:
                shared_count += 1
                blocked_count += worker.is_blocked
                worker.is_restricted = shared_count > self._limits.workers
        shared_limit = max(self._limits.workers + self._limits.is_restartable, blocked_count + 1)
        self.max_general_count = shared_limit + dedicated_count

    def set_blocked(self, worker: Worker, *, is_blocked: bool) -> None:
        """If every general worker is blocked, one more may start, which runs only nested tasks."""
        worker.is_blocked = is_blocked and not self._limits.actor
        self.update_restrictions()

    def handle_boot_progress(self, worker: Worker, stage: str, now: float) -> None:
        """Restart the boot timeout. `stage` describes the boot's current step, for error messages."""
        worker.boot_stage = stage
        self._timers.cancel(worker.boot_timer)
        timeout = self._limits.boot_timeout
        if timeout is not None and not self._is_page_hidden and not worker.credits:
            worker.boot_timer = self._timers.start_watchdog(now, timeout, self._handle_boot_timeout, worker)

    def handle_ready(self, worker: Worker, credit_count: int, memory_size: int, now: float) -> None:
        self._timers.cancel(worker.boot_timer)
        worker.credits = credit_count
        if (limit := self._limits.max_worker_memory) is not None:
            # A replacement would boot at the same size, so a worker that starts above the limit may double.
            worker.memory_limit = limit if memory_size < limit else 2 * memory_size
        self._boot_failure_count = 0
        self.update_restrictions()
        self.needs_scaling = True
        if self.has_ready_workers(self._target_count):
            self._target_count = 0
        if not worker.is_restricted:
            self._request_standby_worker()
        self.update_idle_state(worker, memory_size, now)

    def handle_boot_failure(self, worker: Worker, reason: str, now: float, *, can_retry: bool) -> None:
        self._remove_worker(worker)
        self._boot_failure_count = max(self._boot_failure_count + 1, 0 if can_retry else MAX_BOOT_ATTEMPTS)
        self.update_restrictions()
        self._timers.cancel(self._backoff_timer)
        self._backoff_timer = None
        if self._boot_failure_count >= MAX_BOOT_ATTEMPTS:
            outcome = make_boot_failure(reason)
            self._target_count, self._needs_reserved = 0, False
            self._commands.append(NotifyBootFailure(outcome))
            if not self.general_count:
                self._boot_failure_count = 0
                self._on_no_general_worker(outcome)
                return
        delay = min(MAX_BACKOFF, INITIAL_BACKOFF * 4 ** min(self._boot_failure_count - 1, 8))
        self._backoff_timer = self._timers.call_at(now + delay, self._end_backoff, None)

    def update_idle_state(self, worker: Worker, memory_size: int, now: float) -> None:
        """Call this after all reports of one message. `memory_size` is the worker's heap size in bytes."""
        worker.exceeds_limit = memory_size > worker.memory_limit or worker.remaining_task_count <= 0
        if worker.tasks or not worker.credits:
            return
        worker.idle_since = now
        worker.runs_background = False
        if worker.exceeds_limit and not worker.streams:
            self.replace_worker(worker)
        elif self.general_count > 1 and self._idle_timer is None and self._limits.idle_timeout is not None:
            self._idle_timer = self._timers.call_at(
                now + self._limits.idle_timeout, self._remove_idle_workers, None
            )

    def replace_worker(self, worker: Worker) -> None:
        self.restart_count += 1
        # To avoid a restart loop, a worker that failed before its first task is replaced only on demand.
        if not worker.has_run_task:
            self._needs_reserved &= not worker.is_reserved
        elif not worker.is_reserved:
            self.request_workers(min(self.general_count, self._limits.workers))
        self._boot_failure_count = min(self._boot_failure_count, MAX_BOOT_ATTEMPTS - 1)
        self._remove_worker(worker)
        if worker.has_run_task:
            self._request_standby_worker()

    def terminate_all_workers(self) -> None:
        self._timers.cancel(self._backoff_timer)
        self._timers.cancel(self._idle_timer)
        for worker in self.workers.copy():
            self._remove_worker(worker)

    def set_page_hidden(self, now: float, *, is_hidden: bool) -> None:
        """A hidden page may get little CPU time, so `boot_timeout` counts only while it is visible."""
        self._is_page_hidden = is_hidden
        for worker in self.workers:
            self.handle_boot_progress(worker, worker.boot_stage, now)

    def _request_standby_worker(self) -> None:
        """After its first restart, a restartable pool has a worker that waits for the next one.

        It starts only once a worker is ready, so that the two boots do not compete.
        """
        if self._limits.is_restartable and self.restart_count:
            self._target_count = self._limits.workers + bool(self._count_ready_general_workers())
            self.needs_scaling = True

    def _count_ready_general_workers(self) -> int:
        return sum(bool(worker.credits) and not worker.is_reserved for worker in self.workers)

    def _start_worker(self, now: float, *, is_reserved: bool) -> None:
        worker = Worker(next(self._generations), is_reserved)
        worker.remaining_task_count = self._limits.max_worker_tasks or inf
        self.workers.insert(0 if is_reserved else len(self.workers), worker)
        self.general_count += not is_reserved
        self.update_restrictions()
        self._commands.append(StartWorker(worker))
        self.handle_boot_progress(worker, worker.boot_stage, now)

    def _remove_worker(self, worker: Worker) -> None:
        self._timers.cancel(worker.boot_timer)
        self.workers.remove(worker)
        self.general_count -= not worker.is_reserved
        self.update_restrictions()
        self.needs_scaling = True
        self._commands.append(TerminateWorker(worker))

    def _handle_boot_timeout(self, worker: Worker, now: float) -> None:
        reason = ErrorMessage(
            t"it made no progress for {self._limits.boot_timeout:g} s ({ApiName('boot_timeout')}) "
            t"while {worker.boot_stage}."
        )
        self.handle_boot_failure(worker, reason, now, can_retry=False)

    def _end_backoff(self, _: None, _now: float) -> None:
        self._backoff_timer = None
        self.needs_scaling = True

    def _remove_idle_workers(self, _: None, now: float) -> None:
        timeout = self._limits.idle_timeout or 0
        self._idle_timer = None
        next_time = inf
        for worker in self.workers[::-1]:
            is_idle = worker.credits and not (worker.is_reserved or worker.tasks or worker.streams)
            has_state = self._limits.actor and not worker.is_restricted
            if is_idle and not has_state and self._count_ready_general_workers() > 1:
                if now < worker.idle_since + timeout:
                    next_time = min(next_time, worker.idle_since + timeout)
                elif self.general_count > self._target_count:
                    self._remove_worker(worker)
        if next_time < inf and self.general_count > 1:
            self._idle_timer = self._timers.call_at(next_time, self._remove_idle_workers, None)
