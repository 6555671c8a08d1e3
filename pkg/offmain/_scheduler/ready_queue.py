"""Orders admitted tasks by priority, then deadline, then submission, with aging."""

from collections.abc import Hashable, Sequence
from typing import Any

from .model import DEFAULT_DEADLINE, Task, Worker
from .subqueue import FifoSubqueue, HeapSubqueue, SubqueueKey
from .transitions import ENQUEUE

MIN_STARTS_BETWEEN_PROMOTIONS = 4
"""After an aged task has overtaken others, this many tasks start in the normal order."""


class ReadyQueue:
    def __init__(self, *, is_fifo: bool) -> None:
        """With `is_fifo`, tasks start in order of submission, whatever their options."""
        self._is_fifo = is_fifo
        self._starts_since_promotion = MIN_STARTS_BETWEEN_PROMOTIONS
        self._promoted_subqueue: FifoSubqueue | None = None
        self.subqueues: dict[Hashable, FifoSubqueue] = {}
        """The subqueues that are not empty."""
        self.size = 0
        self.is_paused = False

    def add(self, task: Task, now: float, age: float = 0.0) -> FifoSubqueue:
        """Add `task` as if it had waited for `age` seconds, and return its subqueue."""
        key: tuple[Any, ...] | None
        if not (task.is_batchable and task.state == "new"):
            key = _get_key(task, now)
        elif (key := task.policy.subqueue_keys.get(task.priority_level)) is None:
            key = task.policy.subqueue_keys[task.priority_level] = _get_key(task, now)
        task.state = ENQUEUE[task.state]
        task.subqueue_key = key
        subqueue = self.subqueues.get(key) or self._create_subqueue(key, now)
        task.aging_start_time = subqueue.get_aging_time(now) - age
        subqueue.push(task)
        self.size += 1
        return subqueue

    def add_batch(self, leader: Task, tasks: Sequence[Task]) -> None:
        """Add new `tasks`, which have the options of `leader` and no deadline, as `leader` was added."""
        key, aging_start_time = leader.subqueue_key, leader.aging_start_time
        subqueue_tasks = self.subqueues[key].tasks
        for task in tasks:
            task.state = ENQUEUE[task.state]
            task.subqueue_key, task.aging_start_time = key, aging_start_time
            subqueue_tasks[task] = None
        self.size += len(tasks)

    def remove(self, task: Task, now: float) -> float:
        """Remove `task` if it is queued, and return its age. The caller must add it again or release it."""
        if task.state != "queued":
            return 0.0
        subqueue = self.subqueues[task.subqueue_key]
        subqueue.remove(task)
        self._record_removal(subqueue, 1)
        return subqueue.get_aging_time(now) - task.aging_start_time

    def update_blocking(self, now: float) -> None:
        """Block and unblock subqueues, after `is_paused` or the state of a lane has changed."""
        for subqueue in self.subqueues.values():
            subqueue.update_blocking(now, is_paused=self.is_paused)

    def select_subqueue(self, worker: Worker, max_priority_level: int, now: float) -> FifoSubqueue | None:
        """Return the subqueue whose first task `worker` should start."""
        self._promoted_subqueue = None
        if self._is_fifo:
            oldest = min(self.subqueues.values(), key=lambda subqueue: subqueue.peek().id, default=None)
            can_start = oldest is not None and oldest.blocked_since is None and not worker.is_restricted
            return oldest if can_start else None
        is_specialized = worker.is_reserved or worker.is_restricted
        accepts_nested = not (worker.is_reserved or worker.streams)
        candidates = [
            subqueue
            for subqueue in self.subqueues.values()
            if subqueue.blocked_since is None
            and (subqueue.affinity_worker is None or subqueue.affinity_worker is worker)
            and (
                subqueue.priority_level <= max_priority_level
                or (is_specialized and subqueue.affinity_worker is worker)
                or (subqueue.lane is not None and subqueue.lane.is_nested and accepts_nested)
            )
        ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        first = min(candidates, key=FifoSubqueue.get_sort_key)
        if self._starts_since_promotion >= MIN_STARTS_BETWEEN_PROMOTIONS:
            first_with_aging = min(candidates, key=lambda subqueue: subqueue.get_aged_sort_key(now))
            if first_with_aging is not first:
                self._promoted_subqueue = first_with_aging
                return first_with_aging
        return first

    def take_batch(self, subqueue: FifoSubqueue, max_count: int) -> list[Task]:
        """Remove up to `max_count` tasks from the subqueue that `select_subqueue` has just returned.

        A batch takes as long as one ordinary task, and so counts as one start.
        """
        is_promoted = subqueue is self._promoted_subqueue
        self._starts_since_promotion = 0 if is_promoted else self._starts_since_promotion + 1
        if is_promoted or max_count == 1:
            batch = subqueue.pop_batch(1, None)
        else:
            batch = subqueue.pop_batch(max_count, self._get_competing_key(subqueue))
        self._record_removal(subqueue, len(batch))
        return batch

    def _get_competing_key(self, subqueue: FifoSubqueue) -> tuple[float, int] | None:
        """Return the lowest effective deadline and id in the other subqueues of the same priority."""
        keys = [
            other.get_sort_key()[1:]
            for other in self.subqueues.values()
            if other is not subqueue
            and (
                self._is_fifo
                or (other.priority_level == subqueue.priority_level and other.blocked_since is None)
            )
        ]
        return min(keys, default=None)

    def _create_subqueue(self, fields: tuple[Any, ...], now: float) -> FifoSubqueue:
        key = SubqueueKey(*fields)
        subqueue = self.subqueues[fields] = (FifoSubqueue if key.category == "new" else HeapSubqueue)(key)
        subqueue.update_blocking(now, is_paused=self.is_paused)
        return subqueue

    def _record_removal(self, subqueue: FifoSubqueue, task_count: int) -> None:
        self.size -= task_count
        if not subqueue.tasks:
            del self.subqueues[subqueue.key]


def _get_key(task: Task, now: float) -> tuple[Any, ...]:
    """Return the fields of the task's `SubqueueKey`."""
    if task.state == "new" and task.effective_deadline == now + DEFAULT_DEADLINE:
        category = "new"
    elif task.effective_deadline < task.submit_time + DEFAULT_DEADLINE:
        category = "with-deadline"
    else:
        category = "requeued"
    # A cancelled stream is queued once more for its cleanup, which must not wait for the page to be visible.
    pauses_when_hidden = task.pauses_when_hidden and task.outcome is None
    return category, pauses_when_hidden, task.priority_level, task.policy.lane, task.affinity_worker
