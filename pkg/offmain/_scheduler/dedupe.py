"""Shared tasks, which run once for several subscribers. They implement `dedupe` and `coalesce`."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from .commands import Command, SerializeTask
from .model import Task
from .timers import TimerQueue
from .transitions import COALESCE, SUBSCRIBE


@dataclass(frozen=True, slots=True, eq=False)
class CoalescingKey:
    """A `dedupe_key` whose shared task is admitted after `window` seconds or `max_items` subscribers."""

    window: float
    max_items: int


class SharedTaskRegistry:
    def __init__(self, timers: TimerQueue, commands: deque[Command]) -> None:
        self._timers = timers
        self._commands = commands
        self._open_tasks: dict[Hashable, Task] = {}
        """The shared tasks that accept subscribers, by `dedupe_key`."""

    def subscribe(self, task: Task, now: float) -> Task:
        """Subscribe `task` to the shared task for its `dedupe_key`, which may be new, and return that."""
        key = task.dedupe_key
        if (shared_task := self._open_tasks.get(key)) is None:
            shared_task = self._open_tasks[key] = task.create_shared_task()
        subscribers = shared_task.subscribers = shared_task.subscribers or {}
        subscribers[task] = None
        task.shared_task, task.state = shared_task, SUBSCRIBE[task.state]
        if isinstance(key, CoalescingKey):
            if shared_task.state == "new":
                shared_task.state = COALESCE[shared_task.state]
                shared_task.window_timer = self._timers.call_at(now + key.window, self._flush, shared_task)
            if len(subscribers) >= key.max_items:
                self._flush(shared_task, now)
        return shared_task

    def take_subscribers(self, shared_task: Task) -> list[Task]:
        """Remove and return the subscribers of a shared task that has ended."""
        self._close_to_subscribers(shared_task)
        subscribers, shared_task.subscribers = shared_task.subscribers, {}
        return [*(subscribers or ())]

    def flush_all(self, now: float) -> None:
        """Close every coalescing window now."""
        for shared_task in [task for task in self._open_tasks.values() if task.state == "coalescing"]:
            self._flush(shared_task, now)

    def _flush(self, shared_task: Task, _now: float) -> None:
        self._close_to_subscribers(shared_task)
        self._commands.append(SerializeTask(shared_task))

    def _close_to_subscribers(self, shared_task: Task) -> None:
        self._timers.cancel(shared_task.window_timer)
        shared_task.window_timer = None
        if self._open_tasks.get(shared_task.dedupe_key) is shared_task:
            del self._open_tasks[shared_task.dedupe_key]
