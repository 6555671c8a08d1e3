"""Printed text that has not been sent to the page yet."""

import marshal
import mmap
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from offmain._platform.ffi import Js
from offmain._protocol.messages import Report

MESSAGE_COST = 16 * 1024
"""The cost at which the buffer is sent. It bounds the time that the page spends on one message."""
TAIL_COST = 8 * 1024
"""How much of a task's latest output each message keeps, once the task exceeds its output limit."""
LINE_COST = 24
"""The cost of a line break, in characters. The page's console does more work per line than per character."""
WRITE_COST = 12
"""The cost of one write, which covers the overhead of its journal record."""
JOURNAL_BYTES = 256 * 1024
"""Holds three times MESSAGE_COST, the most that is ever buffered, at 4 bytes per character."""

type Source = tuple[int, int, str]
"""The assignment id, the report type and the stream's name."""
type Fragment = tuple[Source, str]


def _get_cost(text: str) -> int:
    return len(text) + LINE_COST * text.count("\n")


def split_text(text: str) -> Iterator[str]:
    """Split `text` into parts that cost at most MESSAGE_COST, at line breaks where possible."""
    start = 0
    while start < len(text):
        part = text[start : start + MESSAGE_COST]
        while _get_cost(part) > MESSAGE_COST:
            part = part[: len(part) * 3 // 4]
        if start + len(part) < len(text):
            part = part[: part.rfind("\n") + 1] or part
        start += len(part)
        yield part


class _Tail:
    """The latest output of one task, and the number of earlier characters that were dropped."""

    def __init__(self) -> None:
        self._fragments = deque[Fragment]()
        self._cost = 0
        self._dropped_count = 0

    def append(self, fragment: Fragment) -> None:
        self._fragments.append(fragment)
        self._cost += _get_cost(fragment[1])
        while self._cost > TAIL_COST:
            source, oldest = self._fragments.popleft()
            remainder = oldest[self._cost - TAIL_COST :]
            if remainder:
                self._fragments.appendleft((source, remainder))
            self._cost -= _get_cost(oldest) - _get_cost(remainder)
            self._dropped_count += len(oldest) - len(remainder)
            self._marker_source = source

    def get_fragments(self) -> list[Fragment]:
        if not self._dropped_count:
            return [*self._fragments]
        marker = f"\n[offmain dropped {self._dropped_count:,} characters of output]\n"
        return [(self._marker_source, marker), *self._fragments]


class OutputBuffer:
    """Fragments are also written to a journal, which the worker script posts if the interpreter crashes."""

    def __init__(self, host: Js) -> None:
        self._fragments: list[Fragment] = []
        self._tails: dict[int, _Tail] = {}
        self._journal = mmap.mmap(-1, JOURNAL_BYTES)
        host.keepJournal(self._journal)
        self.cost = 0

    def append(self, source: Source, text: str) -> None:
        """Buffer `text`, which must cost at most MESSAGE_COST."""
        assignment_id, report_type, stream = source
        self._journal.write(marshal.dumps((assignment_id, report_type, 0.0, (stream, text))))
        self._fragments.append((source, text))
        self.cost += _get_cost(text) + WRITE_COST

    def append_to_tail(self, source: Source, text: str) -> None:
        """Buffer `text`, dropping the task's older text beyond TAIL_COST."""
        if (assignment_id := source[0]) not in self._tails:
            self._tails[assignment_id] = _Tail()
        self._tails[assignment_id].append((source, text))

    def take_reports(self) -> list[Report]:
        """Empty the buffer. Return one report for each run of fragments with the same source."""
        fragments, tails = self._fragments, self._tails
        self._fragments, self._tails, self.cost = [], {}, 0
        journal_size = self._journal.tell()
        self._journal[:journal_size] = bytes(journal_size)
        self._journal.seek(0)
        for tail in tails.values():
            fragments += tail.get_fragments()
        return [
            (assignment_id, report_type, 0.0, (stream, "".join(map(itemgetter(1), group))))
            for (assignment_id, report_type, stream), group in groupby(fragments, itemgetter(0))
        ]
