"""Detects the delimiter and the header row, or reports that they are ambiguous.

`csv.Sniffer` always gives an answer, and title rows and decimal commas mislead it.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import mode
from typing import NamedTuple, TextIO

from records import (
    NO_DELIMITER,
    SAMPLE_SIZE,
    Record,
    UnreadableFile,
    has_space_after,
    open_source,
    parse_records,
)

DELIMITER_NAMES = {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Vertical bar"}
NO_HEADER = 0
HEADER_SEARCH_ROWS = 20
# A whole cell, such as 1.200,50 in a row that another delimiter splits.
DECIMAL_COMMA_CELL = re.compile(r"(?<![^;\t|]) *-?[\d.]+,\d+ *(?![^;\t|\r\n])")
NUMBER_OR_DATE = re.compile(r"[-+($€£¥\s]*\d[-\d\s.,:/'%$€£¥)]*")


@dataclass(frozen=True)
class Layout:
    """A `delimiter` or `header_number` of None is ambiguous, so the user must choose it."""

    delimiter: str | None
    header_number: int | None
    preview: list[Record]
    """The candidates for the header. Without a delimiter, each is a whole line."""


class DelimiterScore(NamedTuple):
    split_ratio: float
    """The fraction of rows with several cells."""
    uniform_ratio: float
    """The fraction of rows with the most common number of cells, among those with several."""


def detect_layout(file: TextIO, delimiter: str | None = None, header_number: int | None = None) -> Layout:
    """Detect whichever of `delimiter` and `header_number` is None."""
    source = open_source(file)
    if delimiter is None:
        delimiter = source.declared_delimiter or detect_delimiter(source.sample)
    if delimiter is None:
        lines = enumerate(source.sample[:HEADER_SEARCH_ROWS], start=1)
        return Layout(None, None, [Record(number, [line.rstrip("\r\n")]) for number, line in lines])
    records = list(islice(parse_records(source, delimiter), SAMPLE_SIZE))
    if not records:
        raise UnreadableFile("The file is empty.")
    if header_number is None:
        header_number = detect_header(records)
    return Layout(delimiter, header_number, records[:HEADER_SEARCH_ROWS])


def detect_delimiter(sample: list[str]) -> str | None:
    """Return the delimiter that splits most rows and outscores all others that do, or else None."""
    # A line that is only a number, such as 1,5, fits both one column and two.
    lines = [
        DECIMAL_COMMA_CELL.sub("0", line) for line in sample if not DECIMAL_COMMA_CELL.fullmatch(line.strip())
    ]
    scores = {delimiter: score_delimiter(delimiter, lines) for delimiter in DELIMITER_NAMES}
    if not any(score.split_ratio for score in scores.values()):
        return NO_DELIMITER
    candidates = {delimiter: score for delimiter, score in scores.items() if score.split_ratio > 0.5}
    best_score = tuple(map(max, zip(*candidates.values(), strict=True)))
    winners = [delimiter for delimiter, score in candidates.items() if score == best_score]
    return winners[0] if len(winners) == 1 else None


def score_delimiter(delimiter: str, lines: list[str]) -> DelimiterScore:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=has_space_after(delimiter, lines))
    width_counts = Counter[int]()
    with suppress(csv.Error):  # If this delimiter is chosen, `parse_records` reports the error.
        width_counts.update(len(cells) for cells in reader if len(cells) > 1 or "".join(cells).strip())
    split_counts = [count for width, count in width_counts.items() if width > 1]
    row_count = width_counts.total() or 1
    return DelimiterScore(sum(split_counts) / row_count, max(split_counts, default=0) / row_count)


def detect_header(records: list[Record]) -> int | None:
    """Return the number of the first row that fills over half of the columns, or None if that is in doubt."""
    top = records[:HEADER_SEARCH_ROWS]
    typical_count = mode(map(count_filled, reversed(records)))
    column_count = max([typical_count, *(count_filled(record) for record in top if is_all_text(record))])

    def spans_table(record: Record) -> bool:
        # pandas leaves its index column unnamed.
        return count_filled(record) > column_count / 2 or len(record.cells) == column_count == 2

    index = next((index for index, record in enumerate(top) if spans_table(record)), None)
    if index is None or not is_all_text(header := top[index]):
        return None
    if any(1 < typical_count <= count_filled(title) for title in top[:index]):
        return None
    has_numbers = not all(map(is_all_text, records))
    for previous, record in pairwise(top[index:]):
        starts_table = has_numbers and record.number > previous.number + 1
        extra_count = count_filled(record) - count_filled(header)
        if is_all_text(record) and (extra_count > 0 or (extra_count == 0 and starts_table)):
            return None  # This row is as likely to be the header.
    return header.number


def count_filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def is_all_text(record: Record) -> bool:
    return not any(map(NUMBER_OR_DATE.fullmatch, record.cells))
