"""The actions that the scheduler requests from the runtime."""

from dataclasses import dataclass

from .model import Task, Worker
from .outcomes import Outcome


@dataclass(slots=True)
class SendTasks:
    """Send `tasks` to `worker` in one message."""

    worker: Worker
    tasks: list[Task]
    extends_batch: bool
    """They extend the running batch, and the worker ignores them if that batch has timed out."""


@dataclass(slots=True)
class CancelTask:
    """Send a cancellation request for a running task."""

    worker: Worker
    task: Task


@dataclass(slots=True)
class PauseTask:
    """Ask a running task to stop at a point from which it can resume."""

    worker: Worker
    task: Task


@dataclass(slots=True)
class SerializeTask:
    """Serialize the task's payload, set its `size`, and call `Scheduler.handle_serialized`."""

    task: Task


@dataclass(slots=True)
class NotifyRelease:
    """Wake the waiters of a task that was passed to `Scheduler.watch_release`."""

    task: Task


@dataclass(slots=True)
class StartWorker:
    worker: Worker


@dataclass(slots=True)
class TerminateWorker:
    worker: Worker


@dataclass(slots=True)
class NotifyBootFailure:
    """Fail the callers that are waiting for workers."""

    outcome: Outcome


@dataclass(slots=True)
class ShutDown:
    """Free the runtime's resources. Every task has ended and every worker has been terminated."""


type Command = (
    SendTasks
    | CancelTask
    | PauseTask
    | SerializeTask
    | NotifyRelease
    | StartWorker
    | TerminateWorker
    | NotifyBootFailure
    | ShutDown
)
