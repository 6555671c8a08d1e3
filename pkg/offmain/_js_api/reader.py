"""Hands the results of a map or a stream to `web/api/result-iterator.js`, one batch for each read."""

from contextvars import Context
from typing import Any, override

from offmain._errors import SerializationError
from offmain._jobs.call import decode_outcome, ignore_reply
from offmain._jobs.job import Job, JobListener
from offmain._jobs.map import MapJob
from offmain._runtime.callback_queue import callback_queue
from offmain._scheduler import Task, outcomes

from .errors import describe_error
from .json_codec import join_encoded
from .listeners import CallSpec, SpecListener


class ReadListener(SpecListener, JobListener):
    """Answers the pending read when its job has results or ends. An empty batch marks the end."""

    job: Job

    def __init__(self, spec: CallSpec) -> None:
        self._spec, self._has_failed = spec, False
        self._request_id: int | None = None
        self._reads_all = self._is_done = False
        self._error: BaseException | None = None

    def read(self, request_id: int, *, reads_all: bool) -> None:
        self._request_id, job = request_id, self.job
        if reads_all and isinstance(job, MapJob) and job.get_read_error() is None:
            self._reads_all = True
            job.collect_all()
        elif not job.buffer:
            job.note_empty_read()
        self._answer_read()

    async def cancel(self) -> None:
        self.job.cancel()
        self._error = outcomes.make_aborted("the iteration was ended with return()").create_error()
        self._answer_read()
        if self._spec.confirms_cancel:
            await self.job.wait_for_release()

    @override
    def _on_results(self) -> None:
        if self._request_id is not None:
            callback_queue.queue.append((self._answer_read, None, Context()))

    @override
    def _on_done(self, task: Task, reply: Any) -> None:
        _, self._error = decode_outcome(self._spec.engine, task, reply, ignore_reply)
        self._is_done, self._has_failed = True, self._error is not None
        self._on_results()

    def _answer_read(self, _: None = None) -> None:
        job, request_id = self.job, self._request_id
        if request_id is None or not (job.buffer or self._is_done):
            return
        self._request_id = None
        error = job.get_read_error() or (None if job.buffer else self._error)
        if error is None:
            try:
                self._spec.channel.resolve(request_id, join_encoded(self._take_results(), describe_error))
            except SerializationError as decoding_error:
                error = decoding_error
        if error is not None:
            job.buffer.clear()
            self._spec.reject(request_id, error, job.wait_for_release)
        self._spec.channel.flush()

    def _take_results(self) -> list[Any]:
        job, results = self.job, list[Any]()
        if self._reads_all and isinstance(job, MapJob):
            results, job.collected = job.collected or [], None
            return results
        # A signal or a newer task invalidates the unread results, so JavaScript must not hold any.
        can_be_invalidated = job.signal is not None or job.task.policy.supersedes is not None
        max_count = 1 if can_be_invalidated else len(job.buffer)
        while job.buffer and len(results) < max_count:
            results.append(job.take())
        return results


class JsReader:
    """The engine has no reference to this handle, so its garbage collection cancels the job."""

    def __init__(self, listener: ReadListener, spec: CallSpec, target: object) -> None:
        self._listener = listener
        self._channel = spec.channel
        self._target = target  # A pool or an actor closes when it is garbage-collected.

    def __del__(self) -> None:
        callback_queue.defer(self._listener.job.cancel, "its results have no reader")

    def read(self, request_id: int) -> None:
        self._listener.read(request_id, reads_all=False)

    def read_all(self, request_id: int) -> None:
        self._listener.read(request_id, reads_all=True)

    def cancel(self, request_id: int) -> None:
        self._channel.settle_with(request_id, self._listener.cancel())
