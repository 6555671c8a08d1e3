"""Enforces the options `timeout` and `run_timeout`."""

from collections import OrderedDict
from collections.abc import Callable

from . import outcomes
from .model import Task
from .outcomes import Outcome
from .timers import Timer, TimerQueue


class _DeadlineGroup:
    """The tasks with an equal `timeout`. They expire in order of submission, so they share one timer."""

    __slots__ = ("tasks", "timer")

    def __init__(self) -> None:
        self.tasks = OrderedDict[Task, None]()
        self.timer: Timer | None = None


class TimeoutManager:
    def __init__(self, timers: TimerQueue, end_task: Callable[[Task, Outcome, float], None]) -> None:
        self._timers = timers
        self._end_task = end_task
        self._groups: dict[float | None, _DeadlineGroup] = {}

    def start_deadline_timer(self, task: Task, timeout: float, now: float) -> None:
        task.deadline = now + timeout
        if (group := self._groups.get(timeout)) is None:
            group = self._groups[timeout] = _DeadlineGroup()
            group.timer = self._timers.call_at(task.deadline, self._expire_first_task, group)
        group.tasks[task] = None

    def cancel_deadline_timer(self, task: Task) -> None:
        """Call this once for each call of `start_deadline_timer`."""
        group = self._groups[timeout := task.policy.timeout]
        del group.tasks[task]
        if not group.tasks:
            self._timers.cancel(self._groups.pop(timeout).timer)

    def restart_run_timer(self, task: Task, now: float) -> None:
        if task.policy.run_timeout is not None:
            self.cancel_run_timer(task)
            task.run_timer = self._timers.call_at(now + task.policy.run_timeout, self._expire_run, task)

    def cancel_run_timer(self, task: Task) -> None:
        if task.run_timer is not None:
            self._timers.cancel(task.run_timer)
            task.run_timer = None

    def check_finished_task(self, task: Task, now: float) -> None:
        """Time out each caller of `task` whose limit has passed, even if its timer has not fired yet."""
        for caller in [*(task.subscribers or [task])]:
            run_timeout = caller.policy.run_timeout
            if caller.deadline <= now:
                self._expire_deadline(caller, now)
            elif run_timeout is not None and task.duration > run_timeout and not task.has_yielded:
                self._expire_run(caller, now)

    def _expire_first_task(self, group: _DeadlineGroup, now: float) -> None:
        """The task for which the timer was set may have ended since."""
        if (task := next(iter(group.tasks))).deadline <= now:
            self._expire_deadline(task, now)
        if group.tasks:
            group.timer = self._timers.call_at(
                next(iter(group.tasks)).deadline, self._expire_first_task, group
            )

    def _expire_deadline(self, task: Task, now: float) -> None:
        has_started = (task.shared_task or task).is_in_progress
        self._end_task(
            task, outcomes.make_timeout("timeout", task.policy.timeout, has_started=has_started), now
        )

    def _expire_run(self, task: Task, now: float) -> None:
        outcome = outcomes.make_timeout("run_timeout", task.policy.run_timeout, has_started=True)
        self._end_task(task, outcome, now)
