"""Serializes a worker's values, and buffers and posts its reports."""

import marshal
import mmap
from typing import Any

from offmain._platform.ffi import Js
from offmain._protocol import envelope
from offmain._protocol.envelope import MARSHAL_VERSION
from offmain._protocol.messages import Encoded, RemoteError, Report
from offmain._protocol.remote_errors import pack_error
from offmain._serialization.encoder import ValueEncoder
from offmain._serialization.packet import Attachments, Packed, Packet
from offmain._serialization.read_only import add_read_only_note

JOURNAL_BYTES = 128 * 1024
MAX_BUFFERED_REPORTS = 256
"""A long batch is reported in parts, so that the page handles one part while the worker runs the next."""


class Outbox:
    """Buffered reports are also written to a journal, which the worker script posts if Python crashes.

    The journal holds marshalled reports up to the first zero byte. A record that is not a tuple is
    appended to the preceding report's list.
    """

    def __init__(self, host: Js) -> None:
        self._post_response = host.sendResponse
        self._post_progress = host.sendProgress
        self._attachments: Attachments | None = None
        """The attachments of the values that were packed since the last `add`."""
        self._journal = mmap.mmap(-1, JOURNAL_BYTES)
        self._last_report_offset = 0
        host.keepJournal(self._journal)
        self.encoder = ValueEncoder(is_reply=True)
        self.reports: list[Report] = []

    def pack(self, packet: Packet) -> Packed:
        """Return `packet` in the form that a report holds. The next `add` must be for that report."""
        if packet.is_inline:
            return packet.data
        packet.copy_buffers()
        self._attachments = self._attachments or Attachments()
        return self._attachments.pack(packet, move=True)

    def pack_error(self, error: BaseException, traceback_text: str | None = None) -> Encoded[RemoteError]:
        add_read_only_note(error)
        return pack_error(error, self.pack, traceback_text)

    def attach(self, name: str, value: Js) -> None:
        """Send `value` as `extra[name]` with the report of the next `add`."""
        self._attachments = self._attachments or Attachments()
        self._attachments.named[name] = value

    def add(self, report: Report, may_buffer: bool) -> None:
        """Post `report` after the buffered ones, or buffer it if `may_buffer` and it has no attachments."""
        self.reports.append(report)
        if may_buffer and self._attachments is None and len(self.reports) < MAX_BUFFERED_REPORTS:
            try:
                self._journal.write(marshal.dumps(report, MARSHAL_VERSION))
            except ValueError:  # The journal is full.
                self.flush()
        else:
            attachments, self._attachments = self._attachments, None
            self.flush(attachments)

    def buffer(self, report: Report) -> None:
        """Buffer a report that has no attachments. This may be called between a `pack` and its `add`."""
        attachments, self._attachments = self._attachments, None
        try:
            self.add(report, may_buffer=True)
        finally:
            self._attachments = attachments

    def extend_report(self, report: Report | None, element: Any) -> bool:
        """Append `element` to the list in `report`, if that is the last buffered report."""
        if not self.reports or self.reports[-1] is not report or self._attachments is not None:
            return False
        report[3].append(element)
        try:
            self._journal.write(marshal.dumps(element))
        except ValueError:  # The journal is full.
            self.flush()
        return True

    def replace(self, report: Report, *, may_buffer: bool) -> None:
        """Like `add`, but first drop the last buffered report if it has the same task and type."""
        if self.reports and self.reports[-1][:2] == report[:2]:
            self.reports.pop()
            self._truncate_journal(self._last_report_offset)
        self._last_report_offset = self._journal.tell()
        self.add(report, may_buffer)

    def flush(self, attachments: Attachments | None = None) -> None:
        if self.reports:
            reports, self.reports = self.reports, []
            try:
                envelope.send(self._post_response, reports, attachments)
            except Exception:
                # The error may be raised in a running task. Keep the buffered reports of other tasks.
                self.reports[:0] = reports if attachments is None else reports[:-1]
                raise
            if self._journal.tell():
                self._truncate_journal(0)

    def send_on_progress_channel(self, reports: list[Report]) -> None:
        self.flush()  # Earlier reports must arrive first.
        envelope.send(self._post_progress, reports)

    def _truncate_journal(self, offset: int) -> None:
        if (end := self._journal.tell()) > offset:
            self._journal[offset:end] = bytes(end - offset)
            self._journal.seek(offset)
