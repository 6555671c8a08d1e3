"""The index, which the page keeps in an actor."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import offmain

from .words import extract_words

FORMULA_PREFIXES = ("=", "+", "-", "@")


@dataclass(frozen=True, order=True)
class Hit:
    path: str
    line_number: int
    text: str


class Index:
    def __init__(self) -> None:
        self._hits_by_word = defaultdict[str, set[Hit]](set)
        self._hits_by_path: dict[str, list[Hit]] = {}

    def add_files(self, files: list[Any]) -> dict[str, object]:
        """Index each JavaScript `File`. It replaces an indexed file of the same name."""
        skipped_paths = []
        for file_number, file in enumerate(files, start=1):
            try:
                with offmain.open(file, encoding="utf-8-sig") as lines:
                    hits = [
                        Hit(file.name, number, line.strip()) for number, line in enumerate(lines, start=1)
                    ]
            except OSError, UnicodeDecodeError:
                skipped_paths.append(file.name)
            else:
                self._replace_hits(file.name, hits)
            offmain.progress(file_number, len(files), file.name)
        return {"file_count": len(self._hits_by_path), "skipped_paths": skipped_paths}

    def search(self, query: str, *, limit: int | None = None) -> Iterator[Hit]:
        """Yield the lines in which each word of `query` starts some word, in file order."""
        if matches := [self._find_prefix(prefix) for prefix in extract_words(query)]:
            yield from islice(sorted(set.intersection(*matches)), limit)

    def export_csv(self, query: str) -> bytes:
        output = io.StringIO()
        writer = csv.writer(output)
        writer.writerow(["path", "line", "text"])
        for hit in self.search(query):
            writer.writerow([_escape_formula(hit.path), hit.line_number, _escape_formula(hit.text)])
        return output.getvalue().encode("utf-8-sig")

    def _replace_hits(self, path: str, hits: list[Hit]) -> None:
        for hit in self._hits_by_path.get(path, ()):
            for word in extract_words(hit.text):
                self._hits_by_word[word].remove(hit)
        self._hits_by_path[path] = hits
        for hit in hits:
            for word in extract_words(hit.text):
                self._hits_by_word[word].add(hit)

    def _find_prefix(self, prefix: str) -> set[Hit]:
        return {hit for word, hits in self._hits_by_word.items() if word.startswith(prefix) for hit in hits}


def _escape_formula(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet read the cell as text."""
    return f"'{cell}" if cell.startswith(FORMULA_PREFIXES) else cell
