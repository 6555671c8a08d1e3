"""Reports what a task produces while it runs: items, saved states and calls to the page."""

from collections.abc import Callable
from time import monotonic

from offmain._protocol import messages

from .effects import EffectMonitor
from .files import FileSync
from .outbox import Outbox
from .stdio.progress_reporter import ProgressReporter
from .task_context import TaskContext

MAX_ITEM_DELAY = 0.002
"""A stream's items that follow each other within this many seconds share a message."""
MAX_UNTIMED_ITEMS = 127
MAX_UNTIMED_DURATION = 0.0005
"""While readings of the clock are this close, the number of items between them grows to the limit above."""
MAX_STATE_DELAY = 0.015
"""Of the states that a task saves within this many seconds, only the last is sent."""


class IntermediateReporter:
    """Each report follows the output and the file writes that preceded it in the task."""

    def __init__(
        self,
        outbox: Outbox,
        progress: ProgressReporter,
        files: FileSync,
        effects: EffectMonitor,
        schedule_flush: Callable[[], None],
    ) -> None:
        self._outbox = outbox
        self._progress = progress
        self._files = files
        self._effects = effects
        self._schedule_flush = schedule_flush
        self._last_flush_time = 0.0
        self._untimed_item_count = self._untimed_limit = 0

    def report_stream_item(self, task: TaskContext, item: object) -> bool:
        """Return whether the clock was read, which it is not for each of many fast items."""
        if (
            self._untimed_item_count
            and not (self._progress.is_pending or self._files.write_flag[0])
            and self._outbox.extend_report(task.item_report, item)
        ):
            self._untimed_item_count -= 1
            return False
        self._buffer_output()
        self._report_writes(task)
        previous_time, now = task.last_yield_time, monotonic()
        is_fast = now - previous_time < MAX_UNTIMED_DURATION
        self._untimed_limit = min(2 * self._untimed_limit + 1, MAX_UNTIMED_ITEMS) if is_fast else 0
        self._untimed_item_count, task.last_yield_time = self._untimed_limit, now
        task.item_report = report = (task.assignment_id, messages.ITEMS, 0.0, [item])
        self._outbox.add(report, now - self._last_flush_time < MAX_ITEM_DELAY)
        self._finish_report(now)
        return True

    def report_saved_state(self, task: TaskContext, state: object) -> None:
        if task.items is None:
            self._report_writes(task)
        now, report = monotonic(), (task.assignment_id, messages.SAVED, 0.0, state)
        self._outbox.replace(report, may_buffer=now - self._last_flush_time < MAX_STATE_DELAY)
        self._finish_report(now)

    def report_chunk_item(self, task: TaskContext, item_report: object) -> None:
        """A chunk's writes are reported only here, because an unreported item may run again."""
        self._report_writes(task)
        self._outbox.add((task.assignment_id, messages.ITEM_FINISHED, 0.0, item_report), may_buffer=True)

    def report_page_call(self, task: TaskContext | None, page_call: object) -> None:
        """Post `page_call` at once. `task` is `None` for an initializer or for background work."""
        if self._progress.is_pending:
            self._progress.buffer_reports()
        if task is not None and task.items is None:
            self._report_writes(task)
        assignment_id = 0 if task is None else task.assignment_id
        self._outbox.add((assignment_id, messages.PAGE_CALL, 0.0, page_call), may_buffer=False)

    def flush_if_due(self) -> None:
        if self._outbox.reports and monotonic() - self._last_flush_time > MAX_ITEM_DELAY:
            self._outbox.flush()
        self._progress.handle_tick()

    def _buffer_output(self) -> None:
        if self._progress.is_pending:
            for report in self._progress.take_output():
                self._outbox.buffer(report)

    def _report_writes(self, task: TaskContext) -> None:
        if self._files.write_flag[0]:
            self._effects.notify_listeners()
            self._files.report_writes(task.assignment_id)

    def _finish_report(self, now: float) -> None:
        if self._outbox.reports:
            self._schedule_flush()
        else:
            self._last_flush_time = now
