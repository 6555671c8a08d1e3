"""Every scheduling policy, with no clock, event loop or I/O.

`Scheduler` is the only entry point. A caller passes it an event and the current time, calls `advance`, and
then drains `commands` and `ended_tasks`. Other packages import only the names below.
"""

from offmain._priority import PRIORITIES, Priority

from . import commands, outcomes
from .dedupe import CoalescingKey
from .function_profile import MAX_BATCHABLE_DURATION, FunctionProfile
from .metrics import Stats, TaskMetric, create_task_metric
from .model import USER_BLOCKING, Lane, Limits, Policy, Task, WhenHidden, Worker
from .outcomes import Outcome, Release, Status
from .quota import OVERLOAD_POLICIES, QueueQuota
from .scheduler import PublicState, Scheduler

__all__ = [
    "MAX_BATCHABLE_DURATION",
    "OVERLOAD_POLICIES",
    "PRIORITIES",
    "USER_BLOCKING",
    "CoalescingKey",
    "FunctionProfile",
    "Lane",
    "Limits",
    "Outcome",
    "Policy",
    "Priority",
    "PublicState",
    "QueueQuota",
    "Release",
    "Scheduler",
    "Stats",
    "Status",
    "Task",
    "TaskMetric",
    "WhenHidden",
    "Worker",
    "commands",
    "create_task_metric",
    "outcomes",
]
