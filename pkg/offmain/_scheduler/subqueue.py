"""A partition of the ready queue whose tasks are blocked and unblocked together, in constant time."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice
from math import inf
from typing import Literal, NamedTuple, override

from .heap import Heap, HeapEntry
from .model import Lane, Task, Worker

AGING_INTERVAL = 2.0
"""Each wait of this many seconds raises a task by one priority level."""

type SortKey = tuple[int, float, int]
"""Priority level, effective deadline and task id. The lowest key starts first."""


class SubqueueKey(NamedTuple):
    category: Literal["new", "with-deadline", "requeued"]
    """Tasks with deadlines are separate, so that they do not prevent the oldest task from aging."""
    pauses_when_hidden: bool
    priority_level: int
    lane: Lane | None = None
    affinity_worker: Worker | None = None


class FifoSubqueue:
    """Holds tasks that are added in the order of their sort keys, as new tasks are."""

    def __init__(self, key: SubqueueKey) -> None:
        self.key = key
        _, self.pauses_when_hidden, self.priority_level, self.lane, self.affinity_worker = key
        self.tasks = OrderedDict[Task, HeapEntry | None]()
        self.heap: Heap[Task] | None = None
        """Orders `tasks`, if they were not added in order."""
        self.blocked_since: float | None = None
        self._blocked_duration = 0.0

    def push(self, task: Task) -> None:
        self.tasks[task] = None

    def peek(self) -> Task:
        return next(iter(self.tasks))

    def remove(self, task: Task) -> None:
        del self.tasks[task]

    def pop_batch(self, max_count: int, competing_key: tuple[float, int] | None) -> list[Task]:
        """Remove the first task, and the following ones that can share its message.

        A batch of several functions is no larger than a batch of its slowest one. `competing_key` is the
        effective deadline and id of a task elsewhere that the batch must not overtake.
        """
        first_task, batch, is_mixed = self.peek(), list[Task](), False
        profile, file_view = first_task.profile, first_task.payload.file_view
        for task in self._iterate_in_order(max_count):
            if task.profile is not profile or is_mixed:
                is_mixed, max_count = True, min(max_count, task.profile.get_batch_size())
                if len(batch) >= max_count or task.profile.is_async is not profile.is_async:
                    break
            if (
                not task.is_batchable
                or task.payload.file_view is not file_view
                or (competing_key and (task.effective_deadline, task.id) > competing_key)
            ) and batch:
                break
            batch.append(task)
            self.remove(task)
        return batch

    def _iterate_in_order(self, max_count: int) -> Iterable[Task]:
        """The caller removes each task before it takes the next."""
        return [*islice(self.tasks, max_count)]

    def get_aging_time(self, now: float) -> float:
        """Return the time on a clock that stops while this subqueue is blocked."""
        return (now if self.blocked_since is None else self.blocked_since) - self._blocked_duration

    def update_blocking(self, now: float, *, is_paused: bool) -> None:
        is_throttled = self.lane is not None and not self.lane.can_start(now)
        is_blocked = is_throttled or (is_paused and self.pauses_when_hidden)
        if is_blocked and self.blocked_since is None:
            self.blocked_since = now
        elif not is_blocked and self.blocked_since is not None:
            self._blocked_duration += now - self.blocked_since
            self.blocked_since = None

    def get_wait_duration(self, now: float) -> float:
        return self.get_aging_time(now) - self.peek().aging_start_time

    def get_sort_key(self) -> SortKey:
        task = self.peek()
        return self.priority_level, task.effective_deadline, task.id

    def get_aged_sort_key(self, now: float) -> SortKey:
        task, promotion_count = self.peek(), int(self.get_wait_duration(now) / AGING_INTERVAL)
        return max(0, self.priority_level - promotion_count), task.effective_deadline, task.id


class HeapSubqueue(FifoSubqueue):
    """Holds tasks with deadlines, or requeued tasks, which keep their original sort keys.

    Tasks with equal timeouts arrive in order, so the heap is built only once a task is out of order.
    """

    def __init__(self, key: SubqueueKey) -> None:
        super().__init__(key)
        self._last_key = (-inf, 0)

    @override
    def push(self, task: Task) -> None:
        if self.heap is None:
            if (key := (task.effective_deadline, task.id)) > self._last_key:
                self._last_key, self.tasks[task] = key, None
                return
            self.heap = Heap()
            for other in self.tasks:
                self.tasks[other] = self.heap.push(other.effective_deadline, other.id, other)
        self.tasks[task] = self.heap.push(task.effective_deadline, task.id, task)

    @override
    def peek(self) -> Task:
        return super().peek() if self.heap is None else self.heap.peek()

    @override
    def remove(self, task: Task) -> None:
        entry = self.tasks.pop(task)
        if self.heap is not None:
            self.heap.remove(entry or [])

    @override
    def _iterate_in_order(self, max_count: int) -> Iterable[Task]:
        if self.heap is None:
            return super()._iterate_in_order(max_count)
        return (self.peek() for _ in range(min(max_count, len(self.tasks))))
