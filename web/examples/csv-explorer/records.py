"""Parses CSV text. Every cell stays a string."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple, TextIO

SAMPLE_SIZE = 200
NUL = "\0"
NO_DELIMITER = ""
"""The delimiter of a file with one column."""


class UnreadableFile(Exception):
    """The message is shown to the user."""


class Source(NamedTuple):
    sample: list[str]
    """The first SAMPLE_SIZE lines."""
    lines: Iterator[str]
    """All lines, including the sample."""
    declared_delimiter: str | None


class Record(NamedTuple):
    number: int
    """The row number that a spreadsheet shows, which counts empty rows."""
    cells: list[str]


def open_source(file: TextIO) -> Source:
    """`file` must be open with `newline=""`."""
    lines = read_lines(file)
    sample = list(islice(lines, SAMPLE_SIZE))
    # Excel reads a first line such as "sep=;" as the delimiter.
    match = re.fullmatch(r'"?sep=([^"\r\n])"?\s*', sample[0]) if sample else None
    if match:
        sample[0] = ""  # It still counts in the line numbers of errors.
    return Source(sample, chain(sample, lines), match[1] if match else None)


def read_lines(file: TextIO) -> Iterator[str]:
    hint = "Choose another encoding, or save it from the spreadsheet as “CSV UTF-8”."
    try:
        for line in file:
            if NUL in line:
                raise UnreadableFile(f"The file contains null characters, so it is not plain text. {hint}")
            yield line
    except UnicodeError as error:
        raise UnreadableFile(f"The file is not text in this encoding. {hint}") from error


def has_space_after(delimiter: str, sample: Iterable[str]) -> bool:
    """Return True if most delimiters are followed by a space, as in a file typed by hand."""
    unquoted = re.sub(r'"[^"]*"', "quoted", "".join(sample))
    return unquoted.count(f"{delimiter} ") > unquoted.count(delimiter) / 2


def parse_records(source: Source, delimiter: str) -> Iterator[Record]:
    """Yield each row that has any text, without its trailing empty cells."""
    delimiter = delimiter or NUL
    # Without `strict`, one stray quote silently merges the following rows into one cell.
    reader = csv.reader(
        source.lines,
        delimiter=delimiter,
        skipinitialspace=has_space_after(delimiter, source.sample),
        strict=True,
    )
    last_valid_line = 0
    try:
        for number, cells in enumerate(reader, start=0 if source.declared_delimiter else 1):
            last_valid_line = reader.line_num
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield Record(number, cells)
    except csv.Error as error:
        raise UnreadableFile(
            f"Check the delimiter, and the quotes in the row at line {last_valid_line + 1}: {error}."
        ) from error
