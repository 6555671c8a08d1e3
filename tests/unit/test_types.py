"""A type checker infers the argument and result types of a task."""

from pathlib import Path

from mypy import api

PROGRAM = """
from collections.abc import Iterator
from typing import assert_type

import offmain

def length(text: str) -> int: ...
async def fetch(url: str) -> bytes: ...
def lines(count: int) -> Iterator[str]: ...
def count(words: list[str], span: tuple[int, int], limit: int | None = None) -> int: ...

async def main(pool: offmain.Pool) -> None:
    assert_type(await offmain.to_worker(length, "a"), int)
    assert_type(await offmain.to_worker(fetch, url="a"), bytes)
    assert_type(pool.options(timeout=1).submit(fetch, "a"), offmain.Future[bytes])
    assert_type(await pool.map(length, ["a"]), list[int])
    assert_type(await anext(pool.stream(lines, 3)), str)
    words = pool.share(["a"])
    assert_type(words, offmain.Shared[list[str]])
    assert_type(pool.submit(count, words, pool.share((0, 1)), limit=pool.share(1)), offmain.Future[int])
    assert_type(await pool.run(length, await pool.share_result(str, 1)), int)
    pool.submit(count, words, "a")  # wrong
    words.release(1)  # wrong
    await pool.run(length, 1)  # wrong
    pool.options(priority="high")  # wrong
    offmain.Pool(timeot=1)  # wrong
"""


def test_valid_calls_are_inferred_and_invalid_calls_are_flagged(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    report, _, _ = api.run([str(program), "--disable-error-code=empty-body", f"--cache-dir={tmp_path}"])
    flagged = {
        int(line.split(":")[1]) for line in report.splitlines() if "program.py" in line and "error:" in line
    }
    assert flagged == {
        number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")
    }, report
