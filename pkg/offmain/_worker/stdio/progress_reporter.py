"""Decides when progress and printed text are sent to the page."""

import asyncio
from time import monotonic

from offmain._platform.ffi import Js
from offmain._protocol import messages
from offmain._protocol.messages import Report
from offmain._worker.effects import EffectMonitor
from offmain._worker.outbox import Outbox
from offmain._worker.task_context import TaskContext, get_active_task

from .output_buffer import MESSAGE_COST, OutputBuffer, split_text

SEND_INTERVAL = 0.05
"""Seconds between periodic messages."""
PARTIAL_LINE_TIMEOUT = 0.05
"""Seconds for which a tick waits for the rest of a line, because it can occur between `print`'s writes."""
MAX_OUTPUT_SIZE = 16 * 2**20
"""Characters per task that are delivered completely. Beyond it, each message keeps only the latest text."""
MAX_FLUSH_TOKENS = 200
FLUSH_TOKENS_PER_SECOND = 200
"""A token bucket limits immediate messages. Without a token, text waits for the next periodic message."""
RESERVED_FLUSH_TOKENS = 180
"""Tokens that only an explicit flush may use. A line break uses the others."""


class ProgressReporter:
    def __init__(self, host: Js, outbox: Outbox, effects: EffectMonitor) -> None:
        self._effects = effects
        self._outbox = outbox
        self._output = OutputBuffer(host)
        self._background_output_size = 0
        self._tasks_with_progress: dict[TaskContext, None] = {}
        self._next_send_time = self._last_refill_time = self._partial_line_deadline = 0.0
        self._flush_tokens: float = MAX_FLUSH_TOKENS
        self._is_timer_set = False
        self.is_pending = False

    def add_progress(self, task: TaskContext) -> None:
        self._tasks_with_progress[task] = None
        self.is_pending = True
        self.send_if_due()
        self._set_timer()

    def write_output(self, stream: str, text: str) -> None:
        if self._effects.listeners:
            self._effects.notify_listeners()
        if (task := get_active_task()) is None:
            source, previous_size = (0, int(messages.OUTPUT), stream), self._background_output_size
            self._background_output_size += len(text)
        else:
            is_cleanup = task.was_interrupted or task.request_type == messages.ABANDON
            source = (task.assignment_id, messages.CLEANUP_OUTPUT if is_cleanup else messages.OUTPUT, stream)
            previous_size = task.output_size
            task.output_size += len(text)
        if text[-1] == "\n":
            self._partial_line_deadline = 0.0
        elif not (self._partial_line_deadline and self._output.cost):
            self._partial_line_deadline = monotonic() + PARTIAL_LINE_TIMEOUT
        complete_size = max(0, MAX_OUTPUT_SIZE - previous_size)
        for part in split_text(text[:complete_size]):
            # `print` writes the line break separately, so a partial line gets a higher threshold.
            if self._output.cost >= 2 * MESSAGE_COST:
                self._send_output()
            self._output.append(source, part)
            if self._output.cost >= MESSAGE_COST and part[-1] == "\n":
                self._send_output()
        if len(text) > complete_size:
            self._output.append_to_tail(source, text[complete_size:])
        self.is_pending = True
        if "\n" in text:
            self.flush_output(RESERVED_FLUSH_TOKENS)
        self._set_timer()

    def flush_output(self, reserved_tokens: int = 0) -> None:
        """Send buffered output now, unless that would leave fewer than `reserved_tokens` tokens."""
        if not self.is_pending:
            return
        now = monotonic()
        if now >= self._next_send_time:
            self.send()
        elif self._output.cost:
            self._refill_tokens(now)
            if self._flush_tokens >= reserved_tokens + 1:
                self._flush_tokens -= 1
                self._send_output()

    def send_if_due(self) -> None:
        if self.is_pending and monotonic() >= self._next_send_time:
            self.send()

    def handle_tick(self) -> None:
        if self.is_pending and monotonic() >= self._partial_line_deadline:
            self.send_if_due()

    def send(self) -> None:
        self._next_send_time = monotonic() + SEND_INTERVAL
        if reports := self._take_reports():
            self._outbox.send_on_progress_channel(reports)

    def buffer_reports(self) -> None:
        """Move the pending output and progress to the outbox, where they precede the next report."""
        for report in self._take_reports():
            self._outbox.buffer(report)

    def _take_reports(self) -> list[Report]:
        reports = self._output.take_reports()
        reports += [
            (task.assignment_id, messages.PROGRESS, 0.0, task.progress) for task in self._tasks_with_progress
        ]
        self._tasks_with_progress, self.is_pending = {}, False
        return reports

    def take_output(self) -> list[Report]:
        return self._output.take_reports()

    def _send_output(self) -> None:
        self._outbox.send_on_progress_channel(self._output.take_reports())

    def _refill_tokens(self, now: float) -> None:
        earned_tokens = (now - self._last_refill_time) * FLUSH_TOKENS_PER_SECOND
        self._flush_tokens = min(MAX_FLUSH_TOKENS, self._flush_tokens + earned_tokens)
        self._last_refill_time = now

    def _set_timer(self) -> None:
        if self.is_pending and not self._is_timer_set:
            self._is_timer_set = True
            asyncio.get_event_loop().call_later(SEND_INTERVAL, self._on_timer)

    def _on_timer(self) -> None:
        self._is_timer_set = False
        self.send_if_due()
        self._set_timer()
