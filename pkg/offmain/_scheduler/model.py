"""The records that the scheduler operates on: limits, policies, lanes, tasks and workers."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf
from typing import Any, Literal

from offmain._defaults import KILL_AFTER

from .function_profile import FunctionProfile
from .outcomes import Outcome, Release
from .quota import QueueQuota
from .timers import Timer
from .transitions import TaskState

type WhenHidden = Literal["run", "pause", "cancel"]
type WorkerState = Literal["booting", "idle", "busy", "stopping"]

USER_BLOCKING, NORMAL, BACKGROUND = range(3)
DEFAULT_DEADLINE = 30.0
"""A task is ordered as if its deadline were at most this many seconds after its submission."""

_task_ids = count(1)


@dataclass(frozen=True, slots=True)
class Limits:
    """The options of a pool that the scheduler applies."""

    workers: int = 1
    reserved: int = 1
    max_queued: int = 10_000
    max_queued_bytes: int = 256 * 2**20
    boot_timeout: float | None = 120
    idle_timeout: float | None = 60
    max_worker_memory: int | None = 2**30
    max_worker_tasks: int | None = None
    actor: bool = False
    """The pool has one worker, which is never replaced and runs tasks in order of submission."""
    is_restartable: bool = False
    """Despite `actor`, a lost worker is replaced, as a console's is."""


@dataclass(slots=True, eq=False)
class Lane:
    """A group of tasks with its own quota, start rate and concurrency limit."""

    name: str
    quota: QueueQuota[Task]
    rate: float | None = None
    max_running: int | None = None
    is_nested: bool = False
    """Its tasks come from callbacks, for which other tasks of the pool wait on their workers."""
    running_count: int = 0
    next_start_time: float = -inf

    def can_start(self, now: float) -> bool:
        return now >= self.next_start_time and self.running_count < (self.max_running or inf)

    def record_starts(self, task_count: int, now: float) -> None:
        self.running_count += task_count
        if self.rate is not None:
            self.next_start_time = now + 1 / self.rate


@dataclass(frozen=True, slots=True)
class Policy:
    """The options of a task that the scheduler applies."""

    priority_level: int = NORMAL
    timeout: float | None = None
    run_timeout: float | None = None
    supersedes: Hashable = None
    kill_after: float | None = KILL_AFTER
    retries: int = 0
    when_hidden: WhenHidden | None = None
    lane: Lane | None = None
    is_batchable: bool = field(init=False)
    uses_fast_path: bool = field(init=False)
    subqueue_keys: dict[int, Any] = field(init=False, default_factory=dict, compare=False, repr=False)
    """The ready queue's cache of the key that its new, batchable tasks have at each priority level."""

    def __post_init__(self) -> None:
        # run_timeout, rate and max_running need each task's start time, which a batch does not report.
        is_throttled = self.lane is not None and (self.lane.rate or self.lane.max_running) is not None
        options = (self.timeout, self.run_timeout, self.supersedes, self.when_hidden, self.lane)
        is_default = all(option is None for option in options)
        object.__setattr__(self, "is_batchable", not is_throttled and self.run_timeout is None)
        object.__setattr__(self, "uses_fast_path", is_default and self.kill_after == KILL_AFTER)


type StartRecord = tuple[float, int, int]
"""The time of a task's first assignment, and how many other tasks were then queued and running."""


class Task:
    """One unit of work. Each field is assigned only by the module that is named above it.

    A burst of submissions costs time in proportion to the fields that each task sets. Fields that only
    some tasks need are therefore class attributes, and are not read while `uses_fast_path` is true.
    """

    __slots__ = [
        "__dict__",
        "__weakref__",
        "aging_start_time",
        "assignment_id",
        "attempt_count",
        "deadline",
        "duration",
        "effective_deadline",
        "end_time",
        "first_start",
        "id",
        "is_batchable",
        "listener",
        "outcome",
        "payload",
        "policy",
        "priority_level",
        "profile",
        "quota",
        "release",
        "size",
        "state",
        "submit_time",
        "subqueue_key",
        "uses_fast_path",
        "waits_for_capacity",
        "worker",
    ]

    # Assigned by _scheduler/model.py
    id: int
    profile: FunctionProfile
    policy: Policy
    waits_for_capacity: bool
    """If its quota is full, it waits and is not rejected."""
    uses_fast_path: bool
    """It is a small call with default options, so all option handling is skipped."""
    is_batchable: bool
    """It may share a message with other tasks. It then has no run timer, and no link to another task."""

    # Assigned by _scheduler/transitions.py
    state: TaskState

    # Assigned by _jobs/call.py
    size: int | None
    """The payload's size in bytes, or `None` until it is serialized."""
    dedupe_key: Hashable = None
    """Pending tasks with equal keys subscribe to one shared task."""

    # Assigned by _jobs/job.py
    needs_reader = False
    """It is a stream or an iterated map, so a closing pool does not wait for it."""

    # Assigned by _jobs/map.py
    is_map = False
    parent: Task | None = None
    """The map of which it is a chunk."""

    # Assigned by _runtime/engine.py
    listener: Any
    """Receives its events. It is `None` for a shared task, and after the outcome has been delivered."""

    # Assigned by _scheduler/scheduler.py
    submit_time: float
    effective_deadline: float
    """Orders the tasks of one priority."""
    priority_level: int
    outcome: Outcome | None
    end_time: float
    chunks: dict[Task, None] | None = None
    """The pending chunks of a map."""

    # Assigned by _scheduler/admission.py
    is_superseded = False
    """A later task has its `supersedes` key. This can become true after it has completed."""

    # Assigned by _scheduler/quota.py
    quota: QueueQuota[Task] | None
    """The quota that it counts against, or waits for."""

    # Assigned by _scheduler/dedupe.py
    shared_task: Task | None = None
    subscribers: dict[Task, None] | None = None
    window_timer: Timer | None = None

    # Assigned by _scheduler/ready_queue.py
    subqueue_key: Hashable
    aging_start_time: float

    # Assigned by _scheduler/timeouts.py
    deadline: float
    run_timer: Timer | None = None

    # Assigned by _scheduler/assignments.py
    payload: Any
    """The scheduler drops it on release, and batches only tasks with the same `payload.file_view`."""
    worker: Worker | None
    assignment_id: int
    """Identifies one assignment to a worker, so that a late message cannot affect the next one."""
    first_start: StartRecord | None
    attempt_count: int
    duration: float
    release: Release | None
    retry_count = 0
    kill_timer: Timer | None = None
    affinity_worker: Worker | None = None
    """The worker that holds its suspended generator."""
    has_yielded = False
    is_release_awaited = False

    def __init__(
        self, profile: FunctionProfile, policy: Policy, payload: Any, waits_for_capacity: bool
    ) -> None:
        self.id = next(_task_ids)
        self.profile = profile
        self.policy = policy
        self.payload = payload
        self.waits_for_capacity = waits_for_capacity
        self.priority_level = policy.priority_level
        self.uses_fast_path = policy.uses_fast_path
        self.is_batchable = policy.is_batchable
        self.state = "new"
        self.listener = self.size = self.quota = self.worker = None
        self.first_start = self.outcome = self.release = None
        self.attempt_count = 0
        self.duration = 0.0
        self.deadline = inf

    def create_shared_task(self) -> Task:
        """Return a task that runs this one's payload. Time limits and keys stay with each subscriber."""
        policy = replace(self.policy, timeout=None, run_timeout=None, supersedes=None, when_hidden=None)
        task = Task(self.profile, policy, self.payload, self.waits_for_capacity)
        task.dedupe_key, task.size = self.dedupe_key, self.size
        task.submit_time, task.effective_deadline = self.submit_time, self.effective_deadline
        task.disable_batching()
        return task

    def move_to_lane(self, lane: Lane) -> None:
        """Call this before the task is submitted."""
        self.policy = replace(self.policy, lane=lane)
        self.disable_fast_path()

    def disable_fast_path(self) -> None:
        self.uses_fast_path = False

    def disable_batching(self) -> None:
        self.uses_fast_path = self.is_batchable = False

    @property
    def is_in_progress(self) -> bool:
        """A map is in progress from the start of its first chunk."""
        return (
            self.first_start is not None if self.state == "open" else self.state in {"running", "suspended"}
        )

    @property
    def pauses_when_hidden(self) -> bool:
        if self.subscribers:
            return all(subscriber.pauses_when_hidden for subscriber in self.subscribers)
        when_hidden = self.policy.when_hidden
        return self.priority_level == BACKGROUND if when_hidden is None else when_hidden == "pause"


@dataclass(slots=True, eq=False)
class Worker:
    """The scheduler's record of one Web Worker."""

    generation: int
    is_reserved: bool
    """It runs only user-blocking tasks. The others are general workers."""
    credits: int = 0
    """How many `async def` tasks it can run at once. It is 0 until the worker is ready."""
    tasks: dict[int, Task] = field(default_factory=dict)
    """Its tasks by `assignment_id`, in order of assignment."""
    streams: dict[Task, None] = field(default_factory=dict)
    """The streams whose generators it holds."""
    runs_concurrently: bool = False
    """Its current tasks are `async def`, and `credits` is more than 1."""
    first_batch_assignment_id: int = 0
    effect_assignment_id: int = 0
    """The latest task that may have had an effect outside it. A task sent alone is assumed to have one."""
    reports_effects: bool = True
    batch_timed_out: bool = False
    """Its current batch exceeded the batch timeout, so it must not be extended."""
    is_restricted: bool = False
    """It is dedicated to its streams, or it exceeds `Limits.workers` and runs only nested tasks."""
    is_blocked: bool = False
    """Its task waits for a callback that has submitted a nested task."""
    runs_background: bool = False
    cancelling_count: int = 0
    """How many of its tasks have an outcome and have not stopped yet."""
    has_run_task: bool = False
    idle_since: float = 0.0
    memory_limit: float = inf
    remaining_task_count: float = inf
    """How many more assignments `max_worker_tasks` allows it."""
    exceeds_limit: bool = False
    """It has reached `max_worker_memory` or `max_worker_tasks`, and is replaced once it is idle."""
    boot_timer: Timer | None = None
    boot_stage: str = "loading the worker script"

    @property
    def state(self) -> WorkerState:
        if not self.credits:
            return "booting"
        return "stopping" if self.cancelling_count else "busy" if self.tasks else "idle"
