"""Admission control: accepts a task, makes it wait for capacity or rejects it, and applies `supersedes`."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from operator import attrgetter
from weakref import WeakValueDictionary

from offmain._priority import PRIORITIES

from .commands import Command, SerializeTask
from .model import Limits, Policy, Task
from .outcomes import Outcome, make_superseded
from .quota import QueueQuota
from .ready_queue import ReadyQueue
from .transitions import WAIT


class AdmissionController:
    def __init__(
        self,
        limits: Limits,
        queue: ReadyQueue,
        commands: deque[Command],
        end_task: Callable[[Task, Outcome, float], None],
    ) -> None:
        self._queue = queue
        self._commands = commands
        self._end_task = end_task
        # A completed task stays here while its future exists, because it can be superseded until it is read.
        self._latest_by_key = WeakValueDictionary[Hashable, Task]()
        self.quotas = [
            QueueQuota[Task](f"priority={name!r}", limits.max_queued, limits.max_queued_bytes)
            for name in PRIORITIES
        ]
        self.quotas_to_recheck: dict[QueueQuota[Task], None] = {}
        """The quotas whose first waiter may now fit."""

    def must_wait(self, policy: Policy) -> bool:
        """Return True if a task with `policy` would wait for capacity, whatever its size."""
        quota = self.quotas[policy.priority_level] if policy.lane is None else policy.lane.quota
        if quota.task_count < quota.max_tasks and not quota.waiters:
            return False
        return quota.check(0, self._get_quota_holder(policy.supersedes), True) == "wait"

    def admit(self, task: Task, key: Hashable, now: float) -> QueueQuota[Task] | None:
        """Return the quota that has capacity for `task`, or `None` if `task` now waits or was rejected.

        Unless `task` is rejected, the latest task with the `supersedes` key `key` is superseded.
        """
        lane, size = task.policy.lane, task.size
        quota = self.quotas[task.priority_level] if lane is None else lane.quota
        superseded_task = None if key is None else self._get_quota_holder(key)
        decision = "wait" if size is None else quota.check(size, superseded_task, task.waits_for_capacity)
        size, overload_policy = size or 0, quota.overload_policy
        if decision == "too-large" or (
            decision == "full" and not (overload_policy and overload_policy.accepts_incoming_task())
        ):
            self._end_task(task, quota.make_rejection(size), now)
            return None
        self.supersede(key, now)
        if decision == "wait":
            task.state = WAIT[task.state]
            task.disable_fast_path()
            quota.add_waiter(task)
            self.quotas_to_recheck[quota] = None
            return None
        while overload_policy and quota.check(size, None, False) == "full":
            self._end_task(overload_policy.select_victim(), quota.make_rejection(0), now)
        return quota

    def enqueue(self, task: Task, key: Hashable, now: float) -> None:
        """Add `task` to the ready queue if `admit` accepts it."""
        if (quota := self.admit(task, key, now)) is not None:
            quota.add(task)
            self._queue.add(task, now)

    def handle_serialized(self, task: Task, now: float) -> None:
        """Continue the admission of `task` after a `SerializeTask` command."""
        if task.quota is not None:
            self.quotas_to_recheck[task.quota] = None
        elif task.outcome is None:
            self.enqueue(task, None, now)

    def admit_waiters(self, now: float) -> None:
        while self.quotas_to_recheck:
            quota, _ = self.quotas_to_recheck.popitem()
            while quota.waiters:
                task = next(iter(quota.waiters))
                if (decision := quota.check(task.size or 0, None, False)) == "full":
                    break
                if task.size is None:
                    self._commands.append(SerializeTask(task))
                    break
                if decision == "too-large":
                    self._end_task(task, quota.make_rejection(task.size), now)
                else:
                    quota.remove([task])
                    quota.add(task)
                    self._queue.add(task, now)

    def release_quotas(self, tasks: Iterable[Task]) -> None:
        """Remove queued tasks from their quotas, or one waiting task from the quota that it waits for."""
        for quota, group in groupby(tasks, attrgetter("quota")):
            if quota is not None:
                quota.remove([*group])
                if quota.waiters:
                    self.quotas_to_recheck[quota] = None

    def supersede(self, key: Hashable, now: float) -> None:
        """End the latest task with the `supersedes` key `key`, and invalidate its unread results."""
        if key is not None and (task := self._latest_by_key.pop(key, None)) is not None:
            task.is_superseded = True
            self._end_task(task, make_superseded(key), now)

    def acquire_key(self, task: Task, now: float) -> None:
        """Make `task` the latest one with its `supersedes` key."""
        self.supersede(task.policy.supersedes, now)
        self._latest_by_key[task.policy.supersedes] = task

    def _get_quota_holder(self, key: Hashable) -> Task | None:
        """Return the task whose quota would be released if `key` were superseded."""
        task = self._latest_by_key.get(key)
        if task is None or (shared_task := task.shared_task) is None:
            return task
        return shared_task if task.outcome is None and len(shared_task.subscribers or ()) == 1 else None
