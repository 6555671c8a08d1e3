"""The scheduler with simulated workers and a simulated clock."""

import heapq
from collections import Counter
from itertools import count
from math import inf
from random import Random

from offmain._scheduler import (
    PRIORITIES,
    CoalescingKey,
    FunctionProfile,
    Lane,
    Limits,
    Policy,
    QueueQuota,
    Scheduler,
    Task,
    commands,
    outcomes,
)
from offmain._scheduler.quota import DropOldest, ReservoirSample

BATCH_TIMEOUT = 0.015


class SimulatedTask:
    """A submitted task, and the simulated behavior of its function."""

    def __init__(
        self, duration=1.0, *, size=10, cancel_delay=0.0, failure_count=0, step_count=1, can_pause=False
    ):
        self.duration, self.size, self.cancel_delay = duration, size, cancel_delay
        self.failure_count, self.step_count, self.can_pause = failure_count, step_count, can_pause
        self.task = self.file_view = None
        self.starts = []
        self.workers = []
        self.outcome_count = 0
        self.end_time = None

    @property
    def status(self):
        return self.task.outcome and self.task.outcome.status

    @property
    def error(self):
        return self.task.outcome.error_type

    @property
    def started(self):
        return self.starts[0] if self.starts else None


def create_lane(name="lane", *, max_queued=100, max_bytes=10**6, overload=None, seed=0, **lane_options):
    policy = {None: None, "drop-oldest": DropOldest(), "sample": ReservoirSample(Random(seed))}[overload]
    return Lane(name, QueueQuota(name, max_queued, max_bytes, policy), **lane_options)


class Simulation:
    def __init__(self, *, workers=1, reserved=0, boot=0.0, concurrency=1, **limits):
        self.scheduler = Scheduler(Limits(workers=workers, reserved=reserved, **limits))
        self.now = 0.0
        self.boot = boot
        """Seconds, a failure reason, None to stall, or a function of the worker that returns one."""
        self.concurrency = concurrency
        self.memory = {}
        self.callers = []
        self.start_order = []
        self.batches = []
        self.booted = []
        self.alive = set()
        self.commands_seen = Counter()
        self._profiles = {}
        self._coalescing_keys = {}
        self._events = []
        self._serials = count()
        self._assignments = {}
        self._remaining_by_worker = {}
        self.advance()
        self.run_for(0)

    # Events from callers

    def create_task(
        self, duration=1.0, *, priority="normal", kind="f", is_async=False, dedupe=None, wait=False, **options
    ):
        behavior = {name: options.pop(name) for name in [*options] if name not in Policy.__match_args__}
        caller = SimulatedTask(duration, **behavior)
        profile = self._profiles.setdefault((kind, is_async), FunctionProfile(kind, is_async=is_async))
        caller.task = task = Task(
            profile, Policy(priority_level=PRIORITIES.index(priority), **options), caller, wait
        )
        task.listener = caller
        if dedupe is not None or caller.step_count > 1:
            task.dedupe_key, task.needs_reader = dedupe, caller.step_count > 1
            task.disable_batching()
        self.callers.append(caller)
        return caller

    def submit(self, duration=1.0, **options):
        caller = self.create_task(duration, **options)
        task = caller.task
        if (
            not task.waits_for_capacity
            or task.dedupe_key is not None
            or not self.scheduler.must_wait(task.policy)
        ):
            task.size = caller.size
        if self.scheduler.submit(task, self.now):
            self.scheduler.advance(self.now)
        self._drain()
        return caller

    def submit_group(self, sizes, *, together, **options):
        """Submit tasks that share a policy: singly, or as `Engine.submit_all` does."""
        callers = [self.create_task(0.0001, size=size, **options) for size in sizes]
        tasks = [caller.task for caller in callers]
        for task, size in zip(tasks, sizes, strict=True):
            task.policy, task.size = tasks[0].policy, size
        is_grouped = False
        for index, task in enumerate(tasks):
            self.scheduler.submit(task, self.now)
            if is_grouped := together and self.scheduler.submit_batch(task, tasks[index + 1 :]):
                break
        self.advance()
        return is_grouped

    def add_item(self, window=0.025, max_items=1000, **options):
        key = self._coalescing_keys.setdefault((window, max_items), CoalescingKey(window, max_items))
        return self.submit(dedupe=key, **options)

    def send_event(self, event, *arguments, **keywords):
        event(*arguments, self.now, **keywords)
        self.advance()

    def cancel(self, caller):
        self.send_event(self.scheduler.end_task, caller.task, outcomes.CANCELLED)

    def set_priority(self, caller, priority):
        self.send_event(self.scheduler.set_priority, caller.task, PRIORITIES.index(priority))

    def set_hidden(self, hidden):
        self.send_event(self.scheduler.set_page_hidden, is_hidden=hidden)

    def close(self, *, cancel=False):
        self.send_event(
            self.scheduler.close,
            outcomes.POOL_CLOSED,
            cancel_with=outcomes.POOL_TERMINATED if cancel else None,
        )

    def crash(self, worker):
        self.send_event(self.scheduler.handle_worker_lost, worker, "it crashed")

    def start_workers(self, number):
        self.scheduler.request_workers(number)
        self.advance()
        self.run_for(0)

    @property
    def workers(self):
        return self.scheduler.workers

    # Time

    def run_for(self, seconds):
        end = self.now + seconds
        while (when := self._get_next_time()) <= end:
            self.now = max(self.now, when)
            if self._events and self._events[0][0] <= self.now:
                heapq.heappop(self._events)[2]()
            self.advance()
        self.now = end

    def run_until_idle(self):
        deadline = self.now + 100_000
        while self.scheduler._pending_tasks or any(worker.tasks for worker in self.workers):
            assert self._get_next_time() < deadline, "tasks are left, but they will never end"
            self.run_for(max(0, self._get_next_time() - self.now))

    def freeze_page(self, seconds):
        """The page and its workers are frozen."""
        self.now += seconds
        self._events = [(when + seconds, *rest) for when, *rest in self._events]

    def block_workers(self):
        """The current workers report nothing more, as in an endless C call."""
        self._events.clear()
        self._assignments.clear()

    def _get_next_time(self):
        return min(self._events[0][0] if self._events else inf, self.scheduler.next_advance_time)

    def _call_later(self, seconds, worker, action):
        if seconds < inf:
            event = lambda: action() if worker in self.alive else None  # noqa: E731
            heapq.heappush(self._events, (self.now + seconds, next(self._serials), event))

    # The simulated runtime and workers

    def advance(self):
        self.scheduler.advance(self.now)
        self._drain()

    def _drain(self):
        scheduler = self.scheduler
        while scheduler.commands:
            self._execute_command(scheduler.commands.popleft())
        while scheduler.ended_tasks:
            caller = scheduler.ended_tasks.popleft()[0].listener
            caller.outcome_count += 1
            caller.end_time = self.now

    def _execute_command(self, command):
        self.commands_seen[type(command)] += 1
        match command:
            case commands.StartWorker(worker):
                self._boot(worker)
            case commands.TerminateWorker(worker):
                self.alive.remove(worker)
            case commands.SendTasks(worker, tasks, True):
                self.batches.append(len(tasks))
                self._remaining_by_worker[worker] += [(task, task.payload) for task in tasks]
            case commands.SendTasks(worker, tasks):
                assert worker in self.alive
                is_nested = (lane := tasks[0].policy.lane) is not None and lane.is_nested
                assert not worker.is_restricted or tasks[0].affinity_worker is worker or is_nested
                self.batches.append(len(tasks))
                self._run_batch(worker, [(task, task.payload) for task in tasks], self.now, {})
            case commands.CancelTask(worker, task) if task.worker is worker:
                self._interrupt_task(worker, task, task.payload.cancel_delay)
            case commands.PauseTask(worker, task) if task.worker is worker and task.payload.can_pause:
                self._interrupt_task(worker, task, 0)
            case commands.SerializeTask(task) if task.outcome is None:
                task.size = task.payload.size
                self.scheduler.handle_serialized(task, self.now)
                self.scheduler.advance(self.now)

    def _boot(self, worker):
        self.alive.add(worker)
        self.booted.append((self.now, worker))
        scheduler, boot_result = self.scheduler, self.boot(worker) if callable(self.boot) else self.boot
        if isinstance(boot_result, str):
            self._call_later(
                0.01,
                worker,
                lambda: scheduler.handle_boot_failure(worker, boot_result, self.now, can_retry=True),
            )
        elif boot_result is not None:
            self._call_later(
                boot_result, worker, lambda: scheduler.handle_ready(worker, self.concurrency, 100, self.now)
            )

    def _run_batch(self, worker, batch, received_time, durations):
        """Run the first task of `batch`, and then the others unless the batch times out."""
        (task, caller), remaining = batch[0], batch[1:]
        if task.outcome is not None and task.affinity_worker is None:
            self._call_later(0, worker, lambda: self._return_unstarted(worker, batch))
            return
        if task.affinity_worker is None:
            caller.starts.append(self.now)
            caller.workers.append(worker)
            self.start_order.append(caller)
        self.scheduler.handle_effect(worker, task.assignment_id)  # Every simulated task has an effect.
        assignment = self._assignments[task] = (task.assignment_id, remaining)
        self._remaining_by_worker[worker] = remaining

        def finish_task():
            if self._assignments.get(task) is assignment:
                del self._assignments[task]
                durations.setdefault(task.profile, []).append(caller.duration)
                if not remaining and task.is_batchable:
                    _record_durations(durations)
                self._report_result(task, caller)
                if remaining:
                    self._run_batch(worker, remaining.copy(), received_time, durations)
                self._finish_message(worker)

        def time_out_batch():
            if self._assignments.get(task) is assignment:
                remaining.clear()
                self.scheduler.handle_batch_timeout(worker, task.assignment_id, self.now)

        self._call_later(0 if task.outcome else caller.duration, worker, finish_task)
        if not worker.runs_concurrently and self.now + caller.duration > received_time + BATCH_TIMEOUT:
            self._call_later(max(0, received_time + BATCH_TIMEOUT - self.now), worker, time_out_batch)

    def _report_result(self, task, caller):
        scheduler, duration = self.scheduler, caller.duration
        caller.step_count -= 1
        if task.outcome is not None and task.affinity_worker is not None:
            scheduler.handle_stopped(task, duration, self.now)
        elif caller.step_count > 0:
            scheduler.handle_yield(task, self.now)
            scheduler.handle_suspended(task, duration, self.now)
            self._call_later(0.5, task.affinity_worker, lambda: scheduler.resume_stream(task, self.now))
        elif caller.failure_count:
            caller.failure_count -= 1
            scheduler.handle_finished(task, outcomes.FAILED, None, duration, self.now, is_retryable=True)
        else:
            scheduler.handle_finished(task, outcomes.COMPLETED, None, duration, self.now, is_retryable=False)

    def _interrupt_task(self, worker, task, delay):
        assignment = self._assignments.get(task)

        def stop_task():
            if assignment is not None and self._assignments.get(task) is assignment:
                del self._assignments[task]
                self.scheduler.handle_stopped(task, 0.0, self.now)
                self._return_unstarted(worker, assignment[1])

        self._call_later(delay, worker, stop_task)

    def _return_unstarted(self, worker, batch):
        for task, _ in batch:
            self.scheduler.handle_not_started(task, self.now)
        self._finish_message(worker)

    def _finish_message(self, worker):
        self.scheduler.update_idle_state(worker, self.memory.get(worker, 100), self.now)


def _record_durations(durations_by_profile):
    for profile, durations in durations_by_profile.items():
        profile.add_sample(len(durations), sum(durations))
