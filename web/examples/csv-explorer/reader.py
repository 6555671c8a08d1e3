"""Reads a whole CSV file into a table."""

import io
from dataclasses import dataclass
from typing import TextIO

from records import NUL, open_source, parse_records

import offmain


@dataclass(frozen=True)
class Table:
    titles: list[str]
    header: list[str]
    """Empty if the file has no header row."""
    rows: list[str]
    """Each row's cells, joined by NUL. Lists of cells would take four times the memory."""
    delimiter: str
    column_count: int

    def split_row(self, row: str) -> list[str]:
        cells = row.split(NUL)
        return cells + [""] * (self.column_count - len(cells))


def read_table(file: TextIO, delimiter: str, header_number: int) -> Table:
    """Rows above row `header_number` become titles, and those below it become data."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    titles: list[str] = []
    header: list[str] = []
    rows: list[str] = []
    max_width = 0
    for number, cells in parse_records(open_source(file), delimiter):
        if number > header_number:
            if len(rows) % 5000 == 0:
                offmain.progress(file.buffer.tell(), size)
            rows.append(NUL.join(cells))
            max_width = max(max_width, len(cells))
        elif number == header_number:
            header = cells
        else:
            titles.append(" ".join(filter(None, cells)))
    return Table(titles, header, rows, delimiter, len(header) or max_width)
