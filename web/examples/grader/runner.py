"""Runs one submission, in a worker that is thrown away afterwards.

That keeps submissions apart, but it is no security sandbox: they can still call `js.fetch`.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import js


@contextmanager
def memory_limit(size: int) -> Iterator[None]:
    """Grows the heap by about `size` bytes, and then lets it grow no more."""
    bytearray(size)
    memory = js.WebAssembly.Memory.prototype
    grow, memory.grow = memory.grow, None
    try:
        yield
    finally:
        memory.grow = grow


class Runner:
    def run(self, source: str, max_memory: int) -> str | None:
        """Returns the name of the exception that ended the program, if one did."""
        script = Path("submission.py")
        script.write_text(source)
        sys.argv = [script.name]
        try:
            with memory_limit(max_memory):
                exec(compile(source, script, "exec"), {"__name__": "__main__"})
        except SystemExit as request:
            return "SystemExit" if request.code else None
        except Exception as error:
            # Only text goes back: to rebuild the exception, the page would run the submission's code.
            its_frames = error.__traceback__ and error.__traceback__.tb_next
            traceback.print_exception(type(error), error, its_frames)
            return type(error).__name__
        return None
