"""Defers a cancellation that would leave partial state for a later task, under `interrupt="auto"`."""

from time import monotonic

from offmain._platform.ffi import Js
from offmain._worker.task_context import TaskContext

from .mutation_detector import MutationDetector

MAX_CHECK_TIME_RATIO = 0.05
"""The share of a cancelled task's time that checking whether it has undone its change may take."""


class StateProtection:
    def __init__(self, host: Js, detector: MutationDetector) -> None:
        self._host = host
        self._detector = detector

    def defers_cancellation(self, task: TaskContext) -> bool:
        """Return True if the cancelled `task` must continue. Otherwise the caller must interrupt it."""
        if task.interrupt is not None:
            return False
        if task.next_state_check_time and task.is_kill_imminent():
            self._replace_worker_after(task)
            return False
        if (now := monotonic()) < task.next_state_check_time:
            return True
        if not (self._detector.is_stream_mutating(task.options.task_id) or self._detector.has_changed()):
            return False
        task.next_state_check_time = now + (monotonic() - now) / MAX_CHECK_TIME_RATIO
        return True

    def _replace_worker_after(self, task: TaskContext) -> None:
        """End this worker before the page can send another task, unless cleanup restores the state."""
        is_baseline_partial = self._detector.is_stream_mutating(task.options.task_id)

        def exit_if_state_is_partial() -> None:
            if is_baseline_partial or self._detector.has_changed():
                self._host.abortInterpreter(
                    "a cancelled task had changed the worker's state, and exceeded kill_after"
                )

        task.add_end_callback(exit_if_state_is_partial)
