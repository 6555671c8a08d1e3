"""The `asyncio.Future` of one task."""

import asyncio
from collections.abc import Generator
from typing import Any, ClassVar, NoReturn, override

from offmain._errors import Stopped
from offmain._jobs.call import (
    Decoder,
    create_task,
    decode_outcome,
    get_function_profile,
    get_superseded_error,
)
from offmain._jobs.options import Options, Progress, parse_priority
from offmain._protocol.messages import RequestType
from offmain._runtime.callback_queue import BatchedCallbackFuture, invoke_user_callback
from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._scheduler import (
    PRIORITIES,
    Priority,
    PublicState,
    Release,
    Task,
    TaskMetric,
    create_task_metric,
    outcomes,
)

_REQUESTED_OUTCOMES = (
    outcomes.POOL_TERMINATED,
    outcomes.RESULTS_TRUNCATED,
    outcomes.ACTOR_KILLED,
    outcomes.CONSOLE_CLOSED,
)
_SET_RESULT_MESSAGE = "Only its task can complete an offmain.Future. Use cancel() to end it early."


class Future[T](BatchedCallbackFuture[T], TaskListener):
    """An `asyncio.Future` for a task that runs in a worker. Cancelling it cancels the task."""

    __module__ = "offmain"
    # `create_future` sets all of these, so most futures need no instance dictionary.
    __slots__ = ("_done_callbacks", "_engine", "_function", "_options", "_task")

    progress: Progress | None = None
    """The arguments of the task's latest call to `offmain.progress`."""
    saved_state: Any = None
    """The argument of the task's latest call to `offmain.save_state`."""

    _decoder: Decoder | None = None
    _waits_for_capacity: ClassVar[bool] = False

    _engine: Engine
    _task: Task
    _options: Options | None
    _function: object
    """Referenced until the task ends, because its result may name one of the function's classes."""
    _cancel_reason: object = None
    _discards_output = False
    """It had `on_output` and ended early, so output that is still in flight has no destination."""

    @property
    def state(self) -> PublicState:
        return self._engine.scheduler.get_public_state(self._task)

    @property
    def priority(self) -> Priority:
        """Setting it reorders a queued task at once."""
        return PRIORITIES[self._task.priority_level]

    @priority.setter
    def priority(self, priority: Priority) -> None:
        self._engine.set_priority(self._task, parse_priority(priority))

    @property
    def metric(self) -> TaskMetric | None:
        """The task's measurements, once it has ended."""
        return create_task_metric(self._task)

    async def stopped(self) -> Release:
        """Wait until no worker holds the task, and return how it was released."""
        return await self._engine.wait_for_release(self._task)

    @override
    def cancel(self, msg: Any = None) -> bool:
        if self.done():
            return super().cancel(msg)
        self._cancel_reason = msg
        self._engine.end_task(self._task, outcomes.make_cancelled(msg))
        return self.cancelled()

    @override
    def set_result(self, result: T, /) -> NoReturn:
        raise RuntimeError(_SET_RESULT_MESSAGE)

    @override
    def set_exception(self, exception: type | BaseException, /) -> NoReturn:
        raise RuntimeError(_SET_RESULT_MESSAGE)

    @override
    def __await__(self) -> Generator[Any, None, T]:
        if self._pending_call is not None:
            self._start(self._pending_call)
        if self._task.policy.supersedes is None:
            return asyncio.Future.__await__(self)
        return self._await_unless_superseded()

    @override
    def __repr__(self) -> str:
        return f"<offmain.Future of {self._task.profile.name}, {self.state}>"

    def _await_unless_superseded(self) -> Generator[Any, None, T]:
        """A later task can take the key between the result's arrival and the awaiter's resumption."""
        result = yield from asyncio.Future.__await__(self)
        if (error := get_superseded_error(self._task)) is not None:
            raise error
        return result

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        result, error = decode_outcome(self._engine, task, reply, self._decoder)
        if error is None:
            self._succeed(result)
        else:
            self._set_error(task, error)
        self._options = self._function = None

    def _set_error(self, task: Task, error: BaseException) -> None:
        outcome = task.outcome or outcomes.CANCELLED
        self._discards_output = self._options is not None and self._options.on_output is not None
        if outcome.status == "cancelled" and outcome.error_type is None:
            BatchedCallbackFuture.cancel(self, self._cancel_reason)
            return
        self._fail(error)
        if issubclass(outcome.error_type or Exception, Stopped) or outcome in _REQUESTED_OUTCOMES:
            self.exception()  # The user requested this outcome, so asyncio must not log it.

    @override
    def _on_progress(self, done: float, total: float | None, message: str | None) -> None:
        self.progress = Progress(done, total, message)
        if self._options is not None and self._options.on_progress is not None:
            invoke_user_callback("on_progress", self._options.on_progress, self.progress, loop=self._loop)

    @override
    def _on_output(self, stream: str, text: str) -> bool:
        if self._options is None or self._options.on_output is None:
            return self._discards_output
        invoke_user_callback("on_output", self._options.on_output, stream, text, loop=self._loop)
        return True

    @override
    def _on_state_saved(self, state: Any) -> None:
        self.saved_state = state


def create_future[F: Future[Any]](
    future_type: type[F], engine: Engine, options: Options, function: Any, request_type: RequestType
) -> F:
    """Return a future with a new task for `function`, which the caller then submits."""
    future, profile = future_type(), get_function_profile(function, request_type)
    future._task = create_task(profile, options, request_type, future_type._waits_for_capacity)
    future._engine, future._options, future._function = engine, options, function
    future._done_callbacks = ()
    return future
