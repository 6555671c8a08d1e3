"""The count and byte limits of a queue, and the policies that drop tasks when it is full."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from operator import attrgetter
from random import Random
from typing import Any, Literal, Protocol

from . import outcomes
from .outcomes import Outcome

type Decision = Literal["accept", "wait", "full", "too-large"]


class QuotaEntry(Protocol):
    """The fields of a task that a quota uses."""

    size: int | None
    outcome: Outcome | None
    quota: Any


class OverloadPolicy[T](Protocol):
    """Selects the task that a full quota drops."""

    name: str

    def add(self, task: T) -> None: ...
    def remove(self, task: T) -> None: ...
    def accepts_incoming_task(self) -> bool: ...
    def select_victim(self) -> T: ...


class DropOldest[T]:
    name = "drop-oldest"

    def __init__(self) -> None:
        self._tasks = OrderedDict[T, None]()

    def add(self, task: T) -> None:
        self._tasks[task] = None

    def remove(self, task: T) -> None:
        del self._tasks[task]

    def accepts_incoming_task(self) -> bool:
        return True

    def select_victim(self) -> T:
        return next(iter(self._tasks))


class ReservoirSample[T: QuotaEntry]:
    """Keeps each task that was submitted since the quota was last empty with equal probability."""

    name = "sample"

    def __init__(self, random: Random) -> None:
        self._random = random
        self._tasks: list[T] = []
        self._index_by_task: dict[T, int] = {}
        self._submitted_count = 0

    def add(self, task: T) -> None:
        self._index_by_task[task] = len(self._tasks)
        self._tasks.append(task)
        self._submitted_count += 1

    def remove(self, task: T) -> None:
        index, last_task = self._index_by_task.pop(task), self._tasks.pop()
        if last_task is not task:
            self._tasks[index], self._index_by_task[last_task] = last_task, index
        if not self._tasks and task.outcome is None:
            self._submitted_count = 0

    def accepts_incoming_task(self) -> bool:
        is_accepted = self._random.randrange(self._submitted_count + 1) < len(self._tasks)
        self._submitted_count += not is_accepted
        return is_accepted

    def select_victim(self) -> T:
        return self._random.choice(self._tasks)


OVERLOAD_POLICIES: dict[str, Callable[[], OverloadPolicy[Any] | None]] = {
    "reject": lambda: None,
    "drop-oldest": DropOldest,
    "sample": lambda: ReservoirSample(Random()),
}
"""A factory for each value of a lane's `overload` option."""


class QueueQuota[T: QuotaEntry]:
    """The limits of one priority or one lane."""

    def __init__(
        self, label: str, max_tasks: int, max_bytes: int, overload_policy: OverloadPolicy[T] | None = None
    ) -> None:
        self.label = label
        self.max_tasks = max_tasks
        self.max_bytes = max_bytes
        self.overload_policy = overload_policy
        self.task_count = 0
        self.byte_count = 0
        self.waiters = OrderedDict[T, None]()
        """The tasks that wait for capacity, in order of admission."""

    def has_capacity(self, size: int, task_count: int) -> bool:
        return self.task_count + task_count <= self.max_tasks and self.byte_count + size <= self.max_bytes

    def check(self, size: int, superseded_task: T | None, can_wait: bool) -> Decision:
        """Decide on a task of `size` bytes. It takes the slot of `superseded_task`, if that has one here."""
        if (
            superseded_task is not None
            and superseded_task.quota is self
            and superseded_task not in self.waiters
        ):
            fits, is_next = self.byte_count - (superseded_task.size or 0) + size <= self.max_bytes, True
        else:
            fits, is_next = self.has_capacity(size, 1), not self.waiters
        if fits and is_next:
            return "accept"
        if size > self.max_bytes:
            return "too-large"
        if can_wait and self.overload_policy is None:
            return "wait"
        return "accept" if fits else "full"

    def make_rejection(self, size: int) -> Outcome:
        """Return the outcome of a task of `size` bytes that is not admitted, or is dropped."""
        if size > self.max_bytes:
            return outcomes.make_payload_too_large(size, self.max_bytes)
        if self.overload_policy is not None:
            return outcomes.make_dropped(self.label, self.overload_policy.name)
        if self.task_count >= self.max_tasks:
            return outcomes.make_queue_full(self.label, "max_queued", self.max_tasks)
        return outcomes.make_queue_full(self.label, "max_queued_bytes", self.max_bytes)

    def add_waiter(self, task: T) -> None:
        task.quota = self
        self.waiters[task] = None

    def add(self, task: T) -> None:
        task.quota = self
        self.task_count += 1
        self.byte_count += task.size or 0
        if self.overload_policy is not None:
            self.overload_policy.add(task)

    def add_batch(self, tasks: Sequence[T]) -> bool:
        """Add all of `tasks`, or else return False and add none."""
        size = sum(map(attrgetter("size"), tasks))
        if self.waiters or self.overload_policy is not None or not self.has_capacity(size, len(tasks)):
            return False
        self.task_count += len(tasks)
        self.byte_count += size
        for task in tasks:
            task.quota = self
        return True

    def remove(self, tasks: Sequence[T]) -> None:
        """Remove either tasks that `add` was given, or one that `add_waiter` was given."""
        if tasks[0] in self.waiters:
            tasks[0].quota = None
            del self.waiters[tasks[0]]
            return
        self.task_count -= len(tasks)
        for task in tasks:
            task.quota = None
            self.byte_count -= task.size or 0
        if self.overload_policy is not None:
            for task in tasks:
                self.overload_policy.remove(task)
