"""Filters and exports a table. These functions run in workers, and do not use the DOM."""

import codecs
import csv
import io
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, chain, islice

from reader import Table

import offmain

# Spreadsheets in East Asia also start a formula at the full-width forms of these signs.
FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0b\uff0d\uff1d\uff20].", re.DOTALL)
# Such as -12, +0.5%, -1.5e-3, -$1,200.00 and -1 200,50 €. None of these can call a function.
SIGNED_NUMBER = re.compile(r" *[-+][$€£¥]?[.,]?\d+([.,]\d+|['\u2019\s]\d{3})*([eE][-+]?\d+)?\s?[%$€£¥]? *")


@dataclass(frozen=True)
class Matches:
    titles: list[str]
    header: list[str]
    first_rows: list[list[str]]
    match_count: int
    row_count: int


def filter_rows(table: Table, query: str) -> Iterator[str]:
    """Yield the rows that contain every word of `query`, ignoring case."""
    rows = table.rows
    words = query.casefold().split()
    for start in range(0, len(rows), 10_000):
        offmain.progress(start, len(rows))
        matches = rows[start : start + 10_000]
        for word in words:
            matches = [row for row in matches if word in row.casefold()]
        yield from matches


def search_table(table: Table, query: str, limit: int) -> Matches:
    matches = filter_rows(table, query)
    first_rows = [table.split_row(row) for row in islice(matches, limit)]
    match_count = len(first_rows) + sum(1 for _ in matches)
    return Matches(table.titles, table.header, first_rows, match_count, len(table.rows))


def export_table(table: Table, query: str) -> Iterator[tuple[bytes, int]]:
    """Yield the chunks of a CSV file of the matches, each with its number of escaped formulas."""
    yield codecs.BOM_UTF8, 0  # Without it, Excel decodes the file in a legacy encoding.
    # In locales with decimal commas, spreadsheets expect semicolons.
    delimiter = ";" if table.delimiter == ";" else ","
    rows = chain([table.header] if table.header else [], map(table.split_row, filter_rows(table, query)))
    for batch in batched(rows, 5000, strict=False):
        chunk, escaped_count = io.StringIO(), 0
        writer = csv.writer(chunk, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        for cells in batch:
            escaped_cells = [*map(escape_formula, cells)]
            escaped_count += sum(map(operator.ne, cells, escaped_cells, strict=True))
            writer.writerow(escaped_cells)
        yield chunk.getvalue().encode(), escaped_count


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not SIGNED_NUMBER.fullmatch(cell) else cell
