"""The listeners that report a task's events to JavaScript, in place of a `Future`."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, override

from offmain._jobs.call import Decoder, decode_outcome
from offmain._jobs.options import Options, Progress
from offmain._runtime.callback_queue import callback_queue
from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._scheduler import FunctionProfile, Release, Task

from .channel import Channel, start_coroutine


@dataclass(frozen=True, slots=True)
class CallSpec:
    """What all calls with one kind and one set of options have in common."""

    channel: Channel
    engine: Engine
    kind: str
    profile: FunctionProfile
    options: Options
    confirms_cancel: bool

    def reject(
        self,
        request_id: int,
        error: BaseException,
        wait_for_release: Callable[[], Coroutine[Any, Any, Release]],
    ) -> None:
        """With `confirmCancel`, wait for the task's release first, and report whether it was a kill."""

        async def reject_after_release() -> None:
            self.channel.reject(request_id, error, killed=await wait_for_release() == "killed")
            callback_queue.schedule()

        if self.confirms_cancel:
            start_coroutine(reject_after_release())
        else:
            self.channel.reject(request_id, error)


class SpecListener(TaskListener):
    """Passes progress and output to the callbacks of its `CallSpec`."""

    __slots__ = ("_has_failed", "_spec")

    _spec: CallSpec
    _has_failed: bool

    @property
    @override
    def _accepts_cleanup_output(self) -> bool:  # type: ignore[override]
        return self._spec.confirms_cancel

    @override
    def _on_progress(self, done: float, total: float | None, message: str | None) -> None:
        if (on_progress := self._spec.options.on_progress) is not None:
            on_progress(Progress(done, total, message))

    @override
    def _on_output(self, stream: str, text: str) -> bool:
        if (on_output := self._spec.options.on_output) is None:
            return False
        if not self._has_failed or self._accepts_cleanup_output:
            on_output(stream, text)
        return True


class CallListener(SpecListener):
    """Settles one request with the task's encoded result."""

    __slots__ = ("_request_id",)

    def __init__(self, spec: CallSpec, request_id: int) -> None:
        self._spec, self._request_id, self._has_failed = spec, request_id, False

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        spec = self._spec
        result, error = decode_outcome(spec.engine, task, reply, None)
        if error is None:
            spec.channel.resolve(self._request_id, result, task)
        else:
            self._reject(task, error)

    def _reject(self, task: Task, error: BaseException) -> None:
        self._has_failed = True
        self._spec.reject(self._request_id, error, partial(self._spec.engine.wait_for_release, task))


class ResultListener(CallListener):
    """Passes the task and its result to `on_result`, which must settle the request."""

    def __init__(
        self,
        spec: CallSpec,
        request_id: int,
        decoder: Decoder | None,
        on_result: Callable[[Task, Any], None],
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(spec, request_id)
        self._decoder, self._on_result, self._on_failure = decoder, on_result, on_failure

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        result, error = decode_outcome(self._spec.engine, task, reply, self._decoder)
        if error is None:
            self._on_result(task, result)
        else:
            self._reject(task, error)
            self._on_failure()
