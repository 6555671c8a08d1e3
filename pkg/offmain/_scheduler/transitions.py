"""The states of a task and every legal transition.

A state changes only by `task.state = EVENT[task.state]`, which raises `KeyError` if the event is illegal.
The state says where the scheduler holds a task. It is independent of the outcome: a cancelled task has its
outcome at once, and stays `running` until its worker has stopped it.
"""

from typing import Literal

type TaskState = Literal[
    "new",  # Not yet admitted.
    "waiting",  # Its quota is full, and it waits for capacity.
    "queued",  # In the ready queue.
    "running",  # Assigned to a worker.
    "suspended",  # A stream between two steps.
    "coalescing",  # A shared task that is collecting items.
    "subscribed",  # It receives the outcome of a shared task.
    "open",  # A map, whose chunks are separate tasks.
    "released",  # No queue or worker holds it. This state is final.
]


def _define_event(target: TaskState, *sources: TaskState) -> dict[TaskState, TaskState]:
    """Return an exact dict, because a lookup in a subclass costs a call for each transition."""
    return dict.fromkeys(sources, target)


# The next state, and then the states in which the event is legal.
WAIT = _define_event("waiting", "new")
COALESCE = _define_event("coalescing", "new")
SUBSCRIBE = _define_event("subscribed", "new")
OPEN = _define_event("open", "new")
ENQUEUE = _define_event("queued", "new", "waiting", "coalescing", "queued", "running", "suspended")
ASSIGN = _define_event("running", "new", "queued")
SUSPEND = _define_event("suspended", "running")
RELEASE = _define_event(
    "released", "new", "waiting", "queued", "running", "suspended", "coalescing", "subscribed", "open"
)
